import stat

import pytest

from app.home import Home
from shortlist.errors import ShortlistError

GOOD = "store:\n  timeout_ms: 50\n"


def home_with(folder, content):
    (folder / "shortlist.yaml").write_bytes(content.encode() if type(content) is str else content)
    return Home(folder, "")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_reads_the_same(tmp_path, encoding):
    text = "# Größe\r\nevents:\r\n" + GOOD.replace("\n", "\r\n")
    assert home_with(tmp_path, text.encode(encoding)).config.store.timeout_ms == 50


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nstroe: {}\n", "line 2: Unknown field `stroe`. Did you mean `store`?"),
        (
            GOOD + "  timeout: 5\n",
            "line 3: Unknown field `store.timeout`. Did you mean `timeout_ms`",
        ),
        ("events:\n  view:\n    wieght: 2\n", "line 3: .* Did you mean `weight`"),
        ("events:\n  view:\n\n    weight: -2\n", "line 4: `events.view.weight`: .*greater than 0"),
        ("\nevents:\n  impression: {weight: 1}\n", "line 2: .*has no weight"),
        (GOOD + GOOD, "line 3: `store` is set twice"),
        ("store:\n\ttimeout_ms: 5\n", "line 2: found character"),
        ("- store\n", "line 1: Should be an object"),
        ("# Größe\n".encode("cp1252"), "is not YAML in UTF-8"),
    ],
)
def test_a_bad_config_is_refused_with_its_line_and_cause(tmp_path, text, message):
    with pytest.raises(ShortlistError, match=message):
        _ = home_with(tmp_path, text).config


def test_a_reload_skips_a_half_written_file_and_reports_a_bad_one_once(tmp_path):
    home = home_with(tmp_path, GOOD)

    def reloads(text, times):
        home.config_path.write_text(text)
        return [home.reload_config() for _ in range(times)]

    assert reloads(GOOD, 2) + reloads("", 1) == [False] * 3
    with pytest.raises(ShortlistError):
        reloads("store: 1", 2)
    assert not home.reload_config()
    assert home.config.store.timeout_ms == 50
    assert reloads(GOOD.replace("50", "60"), 3) == [False, True, False]
    assert home.config.store.timeout_ms == 60


def test_keys_come_from_the_environment_or_are_drawn_once_and_kept_private(tmp_path, monkeypatch):
    monkeypatch.setenv("SHORTLIST_API_KEY", "")
    monkeypatch.delenv("SHORTLIST_METRICS_KEY", raising=False)
    home = Home(tmp_path / "a")
    assert home.api_key == Home(tmp_path / "a").api_key
    assert len({home.api_key, home.metrics_key, Home(tmp_path / "b").api_key}) == 3
    assert stat.S_IMODE((home.folder / "api.key").stat().st_mode) == 0o600
    monkeypatch.setenv("SHORTLIST_API_KEY", "given\n")
    assert Home(tmp_path / "a").api_key == "given"
