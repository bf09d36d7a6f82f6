import shutil

import pytest
from harness import BIN, MUTUAL_TLS, OPEN_PLAIN, Process, ctl


@pytest.fixture(scope="session")
def issued(tmp_path_factory):
    directory = tmp_path_factory.mktemp("certificates")
    for what in (["ca"], ["server", "localhost", "127.0.0.1"], ["device", "sensor"], ["service", "dashboard"]):
        ctl("cert", *what, "--dir", directory)
    return directory


@pytest.fixture(autouse=True)
def in_own_directory(issued, tmp_path, monkeypatch):
    """Each test runs in a directory that has a CA and its certificates."""
    shutil.copytree(issued, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def background():
    started = []

    def start(*command, **options):
        started.append(Process(*command, **options))
        return started[-1]

    yield start
    for process in started:
        process.child.kill()
        process.finish()


@pytest.fixture
def serve(background, tmp_path):
    """Starts ternmq. It must then stop cleanly, which is also how the sanitizers report."""
    brokers = []

    def start(config, *flags, name="ternmq.toml", ready="is ready", **options):
        (tmp_path / name).write_text(config)
        brokers.append(background(BIN / "ternmq", "-c", name, *flags, **options))
        brokers[-1].wait_for(ready)
        return brokers[-1]

    yield start
    for broker in brokers:
        assert broker.stop() == 0, broker.output[-5000:]


@pytest.fixture(params=["io_uring-1", "io_uring-3", "asio-1", "asio-3"])
def broker(request, serve):
    loop, shards = request.param.split("-")
    return serve(OPEN_PLAIN + MUTUAL_TLS, "--event-loop", loop, "--shards", shards)
