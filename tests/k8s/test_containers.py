"""The Dockerfile's steps and the Compose file, as far as they go without a container engine."""

import importlib.metadata
import json
import signal
import subprocess
import tomllib
from contextlib import ExitStack

import pytest

from devtools.broker import HOST, free_port
from devtools.cluster import Topics
from devtools.k8s.manifests import ROOT, find, memory_needed
from devtools.k8s.programs import program
from devtools.processes import server, wait_for
from devtools.traffic import payment
from tests.support.kafka_flows import produce, verdicts

pytestmark = pytest.mark.k8s
COMPOSE = ROOT / "deploy" / "compose.yaml"


def run_in(image, *command):
    return subprocess.run(command, env=image.environment, cwd=image.root, capture_output=True)


def test_the_image_holds_toolwire_and_its_pinned_dependencies_only(image):
    folders = [str(path) for path in image.root.rglob("site-packages")]
    found = importlib.metadata.distributions(path=folders)
    installed = {f"{one.name}=={one.version}".lower().replace("_", "-") for one in found}
    pinned = {line.split()[0] for line in (ROOT / "constraints.txt").read_text().splitlines()}
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert installed - pinned == {f"toolwire=={version}"}
    assert not any(pin.startswith(("hatchling=", "pytest=")) for pin in installed)
    assert run_in(image, *image.entrypoint, "--version").stdout.decode() == f"toolwire {version}\n"


def test_the_steps_ran_on_the_images_python(image):
    series = image.python.removeprefix("python:").partition("-")[0]
    assert run_in(image, "python", "--version").stdout.decode().startswith(f"Python {series}.")


def test_the_manifests_name_the_images_user_and_version(image, rendered):
    pod = find(rendered["base"], "Deployment")["spec"]["template"]["spec"]
    assert image.user == "{runAsUser}:{runAsGroup}".format(**pod["securityContext"])
    said = run_in(image, *image.entrypoint, "--version").stdout.decode()
    assert pod["containers"][0]["image"] == ":".join(said.split())


def compose_config(path, folder):
    command = [program("docker-compose"), "--file", path, "config", "--format", "json"]
    no_engine = {"HOME": str(folder), "DOCKER_HOST": f"unix://{folder}/none"}
    return subprocess.run(command, env=no_engine, capture_output=True, text=True)


@pytest.fixture
def service(tmp_path):
    done = compose_config(COMPOSE, tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]["worker"]


def test_compose_workers_can_be_scaled_and_have_the_memory(service):
    assert service["build"] == {"context": str(ROOT), "dockerfile": "deploy/Dockerfile"}
    assert not service.keys() & {"container_name", "ports"}
    limit = int(service["deploy"]["resources"]["limits"]["memory"])
    assert limit >= memory_needed(service["environment"])


def test_compose_refuses_a_misspelled_field(tmp_path):
    spoiled = tmp_path / "compose.yaml"
    spoiled.write_text(COMPOSE.read_text().replace("read_only", "readonly"))
    done = compose_config(spoiled, tmp_path)
    assert done.returncode != 0
    assert "readonly" in done.stderr


async def test_compose_workers_create_the_topics_turn_healthy_and_stop(
    service, image, kafka, tmp_path
):
    topics, settings = Topics.unique(), service["environment"]
    files = {volume["target"]: volume["source"] for volume in service["volumes"]}
    shared = {name: files.get(value, value) for name, value in settings.items()} | {
        "TOOLWIRE_BOOTSTRAP_SERVERS": kafka,
        "TOOLWIRE_GROUP": topics.group,
        "TOOLWIRE_INPUT_TOPIC": topics.input,
        "TOOLWIRE_OUTPUT_TOPIC": topics.output,
        "TOOLWIRE_DEAD_LETTER_TOPIC": topics.dead,
        "TOOLWIRE_HTTP_HOST": HOST,
    }
    ports = [str(free_port()) for _ in range(service["deploy"]["replicas"])]

    def is_healthy(port):
        check = service["healthcheck"]["test"][1:]
        check = [word.replace(settings["TOOLWIRE_HTTP_PORT"], port) for word in check]
        return run_in(image, *check).returncode == 0

    def start(port):
        environment = image.environment | shared | {"TOOLWIRE_HTTP_PORT": port}
        return server([*image.entrypoint, *image.command], tmp_path / f"{port}.log", environment)

    assert not is_healthy(ports[0])
    with ExitStack() as stack:
        workers = [stack.enter_context(start(port)) for port in ports]
        wait_for("healthy workers", lambda: all(map(is_healthy, ports)))
        await produce(kafka, topics.input, "paid", payment("paid"))
        assert await verdicts(kafka, topics, 1) == [("paid", "ok")]
        for worker in workers:
            worker.send_signal(signal.SIGTERM)
        grace = int(service["stop_grace_period"].removesuffix("s"))
        assert [worker.wait(grace) for worker in workers] == [0] * len(workers)
