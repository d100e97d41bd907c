import shlex
import socket
import subprocess
from pathlib import Path

import httpx

from tests.processes import API_KEY, Shortlist, free_port


def test_the_demos_curl_line_works_and_the_users_own_data_is_left_alone(tmp_path):
    # Nothing listens there, so the demo would fail if it used the user's Redis.
    own = Shortlist(tmp_path / "home", f"redis://127.0.0.1:{free_port()}")
    with own.popen("demo", "--port", free_port(), stdout=subprocess.PIPE) as demo:
        try:
            lines = []
            while not lines or "Ctrl-C" not in lines[-1]:
                lines.append(demo.stdout.readline())
                assert lines[-1], lines
            words = shlex.split(next(line for line in lines if "curl" in line))
            headers = dict(
                words[at + 1].split(": ") for at, word in enumerate(words) if word == "-H"
            )
            docs = next(line for line in lines if "/docs" in line).split()[-1]
            with httpx.Client(trust_env=False, timeout=60) as client:
                reply = client.post(words[2], headers=headers, content=words[-1]).json()
                assert client.get(docs).is_success
        finally:
            demo.terminate()
    assert reply["model_version"] and len(reply["items"]) == 5
    assert all(len(item["fields"]["title"].split()) >= 3 for item in reply["items"])
    assert API_KEY not in "".join(lines) and not list(own.folder.iterdir())
    folder = Path(lines[-1].removeprefix("The shop is in ").partition(". Ctrl-C")[0])
    assert demo.returncode == 0 and folder.parent.exists() and not folder.exists()


def test_a_port_in_use_is_refused_before_any_training(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = Shortlist(tmp_path).run("demo", "--port", taken.getsockname()[1], check=False)
    assert result.returncode == 1 and result.stderr.count("\n") == 1 and "--port" in result.stderr
