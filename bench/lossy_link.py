"""A link with delay and seeded faults, for kernels that have no netem."""

import heapq
import itertools
import multiprocessing
import os
import random
import select
import time
from types import TracebackType

from namespaces import Namespace, ip, open_tap


class LossyLink:
    """Joins `far_end` in another namespace to a bridge in this one. Each direction has the delay and the faults."""

    bridge = "bridge"
    far_end = "far"

    def __init__(
        self,
        far: Namespace,
        member: str | None,
        *,
        delay_s: float,
        loss: float,
        reordering: float = 0,
        duplication: float = 0,
        seed: int = 1,
    ) -> None:
        self.delay_s, self.loss, self.reordering, self.duplication = delay_s, loss, reordering, duplication
        self.seed = seed
        near_tap = open_tap("near")
        ip(f"link add {self.bridge} type bridge", f"link set {self.bridge} up")
        ip(f"link set near master {self.bridge} up txqueuelen 10000")
        if member:
            ip(f"link set {member} master {self.bridge}")
        with far.entered():
            self.taps = (near_tap, open_tap(self.far_end))
            ip(f"link set {self.far_end} up txqueuelen 10000")
        self.relay = multiprocessing.get_context("fork").Process(target=self.carry, daemon=True)

    def __enter__(self) -> "LossyLink":
        self.relay.start()
        return self

    def __exit__(self, *_: type[BaseException] | BaseException | TracebackType | None) -> None:
        self.relay.kill()
        self.relay.join()
        for tap in self.taps:
            os.close(tap)

    def carry(self) -> None:
        other = {self.taps[0]: self.taps[1], self.taps[1]: self.taps[0]}
        rngs = {tap: random.Random(2 * self.seed + side) for side, tap in enumerate(self.taps)}
        in_flight: list[tuple[float, int, int, bytes]] = []
        order = itertools.count()
        while True:
            timeout_s = max(0, in_flight[0][0] - time.monotonic()) if in_flight else None
            for tap in select.select(self.taps, [], [], timeout_s)[0]:
                frame, draw = os.read(tap, 2048), rngs[tap].random
                if draw() >= self.loss:
                    due = time.monotonic() + self.delay_s * (2 if draw() < self.reordering else 1)
                    for _ in range(2 if draw() < self.duplication else 1):
                        heapq.heappush(in_flight, (due, next(order), other[tap], frame))
            while in_flight and in_flight[0][0] <= time.monotonic():
                os.write(*heapq.heappop(in_flight)[2:])
