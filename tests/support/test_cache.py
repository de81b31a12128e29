import shutil

from nnspec.support import cache


def test_no_damage_gets_past_the_seal(tmp_path, monkeypatch):
    monkeypatch.setenv("NNSPEC_CACHE", str(tmp_path / "new" / "folder"))
    cache.write("key", b"machine code")
    stored = cache.folder() / "key"
    whole = stored.read_bytes()
    assert cache.read("key") == b"machine code"
    shutil.copy(stored, stored.with_name("other"))
    assert cache.read("other") is None
    for index in range(len(whole)):
        for damaged in (whole[:index], whole[:index] + bytes([whole[index] ^ 1]) + whole[index + 1 :]):
            stored.write_bytes(damaged)
            assert cache.read("key") is None
