"""The rows of the comparison: what ternmq-load is told, which figures are judged, and the project's goals for them."""

from dataclasses import dataclass, field, replace

# A smaller difference is a tie.
TIE_RATIO = 1.2
# The goal that a tie meets.
LEVEL = 1 / TIE_RATIO
# A cost of up to this many times the bare relay's meets the goal of a measure that accepts it.
NEAR_RELAY_RATIO = 1.1

FLEETS = "Fleets"
HIGHEST_RATE = "Highest rate with p99 under 5 ms"
BATCHED = "Batched flows"
SINGLE = "One message per write"
CONNECTING = "Connecting"
MATCHING = "Wildcard matching"
LATENCY = "Ping-pong"
OFFERED = "Latency at a fixed rate"
BESIDE_LAGGARDS = "Beside subscribers that lag"
MEMORY = "Memory"

# By our contender's kind and then the peer's: how many times better we mean to be.
Goals = dict[str, dict[str, float]]
GUEST_GOALS: Goals = {"unikernel": {"mosquitto": TIE_RATIO}}


@dataclass(frozen=True)
class Measure:
    # A key of ternmq-load's report. A dot selects a nested key.
    key: str
    label: str
    unit: str
    goals: Goals = field(default_factory=dict)
    # A goal for the daemon's own figure.
    at_most: float | None = None
    accepts_near_relay: bool = False

    @property
    def more_is_better(self) -> bool:
        return self.unit == "/s"


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    section: str
    arguments: str
    # The first one also decides the trials.
    measures: list[Measure]
    is_tls: bool = True
    # A similar load that is quicker to set up, on which the peers' settings are tried.
    trial_arguments: str = ""
    # Its set-up takes so long that the default run does it once.
    is_slow: bool = False
    only_in_full: bool = False
    offered_per_second: int = 0
    # Its runs are this many times as long as the others'.
    time_factor: int = 1
    is_websocket: bool = False

    @property
    def command(self) -> str:
        return self.arguments.split()[0]

    @property
    def sends_messages(self) -> bool:
        return self.command not in ("handshakes", "storm", "idle")

    @property
    def suits_relay(self) -> bool:
        """The relay keeps no messages or state, and routes by each publisher's first topic."""
        return self.command not in ("retained", "wildcards", "idle") and self.section not in (
            BESIDE_LAGGARDS,
            CONNECTING,
        )

    @property
    def resumes(self) -> bool:
        return "--resume" in self.arguments.split()

    @property
    def rate_key(self) -> str:
        return "messages_per_second" if self.sends_messages else "connections_per_second"

    @property
    def cpu_key(self) -> str:
        return "broker_cpu_us_per_message" if self.sends_messages else "broker_cpu_us_per_connection"


def goals(mosquitto: float, flashmq: float) -> Goals:
    return {"ternmq": {"mosquitto": mosquitto, "flashmq": flashmq}}


def message_cost(daemon: Goals) -> list[Measure]:
    return [Measure("broker_cpu_us_per_message", "CPU per message", "µs", daemon | GUEST_GOALS)]


def connection_cost(wanted: Goals) -> list[Measure]:
    return [Measure("broker_cpu_us_per_connection", "CPU per connection", "µs", wanted)]


def latency(percentile: str, wanted: Goals) -> Measure:
    return Measure(f"latency_us.{percentile}", f"latency at {percentile}", "µs", wanted)


def fleets(connections: int) -> list[Workload]:
    """The scenarios of the Open MQTT Benchmark Suite, scaled down: many clients that each send little, at QoS 1."""
    many, readers, members = (max(1, connections * share // 1000) for share in (400, 100, 5))
    rate, common = connections, "--qos 1 --size 24"
    scattered, broadcast = f"{common} --window 20 --scatter --rate", "fan-in --publishers 5 --subscribers"
    # Each has its name, title and arguments, and the messages published and delivered in a second.
    shapes = [
        ("p2p", f"{many:,} pairs", f"pairs --pairs {many}", rate, rate),
        (
            "group",
            f"{many:,} publishers to a group of {members}",
            f"shared --publishers {many} --members {members}",
            rate,
            rate,
        ),
        (
            "broadcast",
            f"5 publishers to {readers:,} subscribers",
            f"{broadcast} {readers}",
            20,
            20 * readers,
        ),
    ]

    def cost(goal: float) -> Measure:
        return replace(message_cost(goals(goal, goal))[0], accepts_near_relay=True)

    def variants(row: Workload) -> list[Workload]:
        def variant(name: str, title: str, more: str = "") -> Workload:
            arguments = f"{row.arguments} {more}".strip()
            return replace(
                row, name=f"{row.name}-{name}", title=f"{row.title}, {title}", arguments=arguments, only_in_full=True
            )

        # A peer acknowledges from memory, and ternmq only after a flush, so no goal applies.
        stored = variant("stored", "persistent sessions", "--keep-sessions")
        return [
            row,
            replace(variant("tls", "mutual TLS"), is_tls=True),
            replace(variant("ws", "WebSocket"), is_websocket=True),
            variant("v5", "MQTT 5 with properties", "--mqtt 5 --properties"),
            replace(stored, measures=[replace(it, goals={}) for it in row.measures]),
        ]

    saturated = Workload(
        "saturated",
        f"{many:,} pairs, saturated",
        FLEETS,
        f"pairs --pairs {many} {common} --window 1",
        [cost(2)],
        is_tls=False,
        trial_arguments=f"pairs --pairs {max(1, many // 20)} {common} --window 1",
        time_factor=3,
    )
    paced = [
        Workload(
            name,
            f"{title}, {delivered:,} a second",
            FLEETS,
            f"{shape} {scattered} {published}",
            [cost(1.5), latency("p50", goals(1, 1)), latency("p99", goals(1, 1))],
            is_tls=False,
            offered_per_second=delivered,
            time_factor=3,
        )
        for name, title, shape, published, delivered in shapes
    ]
    # One message to all the readers can take 5 ms by itself.
    few = max(1, readers // 10)
    searched = [*shapes[:2], ("broadcast", f"5 publishers to {few:,} subscribers", f"{broadcast} {few}", 200, 0)]
    highest = [
        Workload(
            f"{name}-highest",
            f"{title}, highest rate",
            HIGHEST_RATE,
            f"{shape} {scattered} {published} --p99-under 5",
            [Measure("messages_per_second", "messages per second", "/s")],
            is_tls=False,
            trial_arguments=f"{shape} {scattered} {published}",
            is_slow=True,
            only_in_full=True,
        )
        for name, title, shape, published, _ in searched
    ]
    return [*(it for row in [*paced, saturated] for it in variants(row)), *highest]


def flows() -> list[Workload]:
    def flow(name: str, title: str, arguments: str, wanted: Goals) -> Workload:
        return Workload(name, title, BATCHED, arguments, message_cost(wanted))

    batched = [
        replace(flow("plain", "one flow, plain", "pairs --window 1000", goals(40, 3)), is_tls=False),
        flow("flow", "one flow", "pairs --window 1000", goals(40, 3)),
        flow("pairs", "16 pairs", "pairs --pairs 16 --window 1000", goals(40, 3)),
        flow("fan-out", "fan-out to 100", "fan-out --subscribers 100 --window 100", goals(40, 4)),
        flow("qos1", "16 pairs, QoS 1, 20 in flight", "pairs --pairs 16 --qos 1 --window 20", goals(15, 4)),
        flow("1kib", "16 pairs, 1 KiB", "pairs --pairs 16 --size 1024 --window 200", goals(8, 2)),
    ]
    fan_in = "fan-in --qos 1 --window 1 --publishers"
    devices = flow("devices", "1,000 devices, QoS 1, 1 in flight each", f"{fan_in} 1000", goals(2, 1.3))
    shared = flow("shared", "16 publishers to a group of 16", "shared --publishers 16 --members 16 --window 1000", {})
    group = "shared --publishers 16 --members 16 --qos 1 --window 20"
    shared_qos1 = flow("shared-qos1", "16 publishers to a group of 16, QoS 1", group, goals(3, 3))
    spread = "wildcards --publishers 16 --subscribers 16 --subscriptions 16 --topics 1600 --window 1000"
    topics = flow("topics", "16 publishers to 16 subscribers over 1,600 topics", spread, goals(5, 5))
    retained = flow("retained", "10,000 retained messages to 4", "retained --topics 10000 --subscribers 4", {})
    single = [
        Workload(
            f"{it.name}-single",
            f"{it.title}, singly",
            SINGLE,
            f"{it.arguments} --one-per-write",
            message_cost(goals(LEVEL, LEVEL)),
            it.is_tls,
        )
        for it in batched
    ]
    return [
        *batched,
        replace(devices, trial_arguments=f"{fan_in} 200"),
        replace(shared, only_in_full=True),
        replace(shared_qos1, only_in_full=True),
        replace(topics, only_in_full=True),
        replace(retained, only_in_full=True),
        *single,
    ]


def connecting(connections: int) -> list[Workload]:
    handshake_goals = goals(2.2, 2.2) | GUEST_GOALS
    fleet = max(1, connections // 5)
    return [
        Workload("handshake", "full handshake and CONNECT", CONNECTING, "handshakes", connection_cost(handshake_goals)),
        Workload(
            "returning",
            "full handshake of a returning device",
            CONNECTING,
            "handshakes --certificates 100 --warm-up 0.3",
            connection_cost(goals(3, 3)),
        ),
        Workload("resumed", "resumed handshake and CONNECT", CONNECTING, "handshakes --resume", connection_cost({})),
        Workload(
            "storm",
            f"{fleet:,} clients reconnect at once",
            CONNECTING,
            f"storm --connections {fleet}",
            connection_cost({}),
            trial_arguments="handshakes",
            only_in_full=True,
        ),
    ]


def matching() -> list[Workload]:
    wildcards = "wildcards --topics 1000000 --subscribers 16 --window 1000 --subscriptions"
    return [
        Workload(
            f"wildcards-{short}",
            f"{count:,} wildcard subscriptions",
            MATCHING,
            f"{wildcards} {count}",
            message_cost(goals(2, 2)),
            trial_arguments=f"{wildcards} 1000",
            is_slow=count == 1_000_000,
        )
        for short, count in (("1k", 1000), ("100k", 100_000), ("1m", 1_000_000))
    ]


def latencies() -> list[Workload]:
    level = goals(LEVEL, LEVEL)
    rates = {"1k": 1000, "3k": 3000, "10k": 10_000, "30k": 30_000, "100k": 100_000, "300k": 300_000, "1m": 1_000_000}
    return [
        Workload("ping-pong", "ping-pong", LATENCY, "ping-pong", [latency("p50", level), latency("p99", level)]),
        *(
            Workload(
                f"rate-{short}",
                f"16 pairs at {rate:,} a second",
                OFFERED,
                f"pairs --pairs 16 --window 1000 --rate {rate}",
                [latency("p50", {}), latency("p99", {})],
                only_in_full=short in ("3k", "30k", "300k"),
                offered_per_second=rate,
            )
            for short, rate in rates.items()
        ),
    ]


def beside_laggards() -> list[Workload]:
    """The runs are long, since the sockets' buffers hide a stuck subscriber for seconds."""
    measures = [replace(latency("p99", {}), at_most=5000), replace(latency("max", {}), at_most=50_000)]
    pair = "pairs --rate 2000 --size 1000 --window 20000"
    return [
        Workload(
            f"{name}-qos{qos}",
            f"a pair at QoS {qos}, while {what}",
            BESIDE_LAGGARDS,
            f"{pair} --qos {qos} --{name} {count}",
            measures,
            trial_arguments=f"{pair} --qos {qos}",
            is_slow=True,
            only_in_full=True,
            time_factor=30,
        )
        for name, count, what in (("stuck", 10, "ten stop reading"), ("slow", 1, "one reads a tenth"))
        for qos in (0, 1)
    ]


def memory(connections: int) -> list[Workload]:
    def row(name: str, title: str, more: str, bytes_max: int) -> Workload:
        measures = [
            Measure("broker_bytes_per_connection", "memory per connection", "B", at_most=bytes_max),
            Measure("broker_resident_bytes", "whole resident size", "B"),
        ]
        arguments = f"idle --connections {connections} {more}"
        return Workload(name, f"{connections:,} idle connections{title}", MEMORY, arguments, measures, is_slow=True)

    return [
        row("subscribed", " with a subscription, from a cold start", "--subscribe", 700),
        replace(row("idle", "", f"--warm-up-connections {connections // 10}", 600), only_in_full=True),
    ]


def all_workloads(connections: int) -> list[Workload]:
    return [
        *fleets(connections),
        *flows(),
        *connecting(connections),
        *matching(),
        *latencies(),
        *beside_laggards(),
        *memory(connections),
    ]


def judged_by_rate(workload: Workload) -> Workload:
    """For remote brokers and lossy links, where CPU time is unknown or irrelevant. No goal applies there."""
    rate = Measure(workload.rate_key, workload.rate_key.replace("_", " "), "/s")
    measures = [rate if "cpu" in it.key else replace(it, goals={}, at_most=None) for it in workload.measures]
    return replace(workload, measures=measures)


def select(workloads: list[Workload], wanted: list[str]) -> list[Workload]:
    """A row's name picks that row. Other text picks each row whose name, title or section holds it."""
    names = set()
    for text in wanted:
        found = [it for it in workloads if it.name == text] or [
            it for it in workloads if text.lower() in f"{it.name}\n{it.title}\n{it.section}".lower()
        ]
        if not found:
            raise SystemExit(f'no row matches "{text}". The rows are: {", ".join(it.name for it in workloads)}')
        names |= {it.name for it in found}
    return [it for it in workloads if it.name in names]
