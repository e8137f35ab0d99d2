import pickle
from datetime import datetime, timedelta

import keyfade
import pytest
from keyfade import DamagedError, ForgottenError, KeyDirectory, OtherError, UsageError

DAY = timedelta(days=1)


@pytest.fixture
def key(tmp_path):
    return KeyDirectory.create(tmp_path / "key", window=30 * DAY)


@pytest.mark.parametrize(
    "forget",
    [
        lambda key, path: key.forget(path.read_bytes()),
        lambda key, path: key.forget_file(path),
        lambda key, _: key.forget_tag("Case 17"),
        lambda key, _: key.forget_between(datetime.now() - DAY, datetime.now() + DAY, "case 17"),
    ],
)
def test_a_forgotten_file_stays_shut_and_others_open(key, tmp_path, forget):
    kept = keyfade.encrypt(b"kept", [key.recipient()], armor=True)
    path = tmp_path / "gone.age"
    path.write_bytes(keyfade.encrypt(b"gone", [key.recipient()], tags=["case 17"]))
    forget(key, path)
    forget(key, path)
    key.forget_expired()
    with pytest.raises(ForgottenError):
        keyfade.decrypt(path.read_bytes(), tmp_path / "key")
    assert kept.startswith(b"-----BEGIN") and keyfade.decrypt(kept, key) == b"kept"


def test_a_read_once_key_forgets_what_it_has_written(tmp_path):
    key = KeyDirectory.create(tmp_path / "key", window=None, read_once=True, post_quantum=True)
    plain, sealed, opened = (tmp_path / name for name in ["plain", "sealed", "opened"])
    plain.write_bytes(bytes(200_000))
    keyfade.encrypt_file(plain, sealed, [key.recipient()])
    with pytest.raises(UsageError, match="read-once"):
        keyfade.decrypt(sealed.read_bytes(), key)
    keyfade.decrypt_file(sealed, opened, key, forget=False)
    keyfade.decrypt_file(sealed, opened, key)
    with pytest.raises(ForgottenError):
        keyfade.decrypt_file(sealed, opened, key)
    assert opened.read_bytes() == plain.read_bytes()


def test_a_passphrase_and_an_anchor_guard_the_key(tmp_path):
    key = KeyDirectory.create(tmp_path / "key", window=DAY, passphrase="p", anchor=tmp_path / "a")
    file = keyfade.encrypt(b"", [key.recipient()])
    assert keyfade.decrypt(file, key) == b"" and (tmp_path / "a").exists()
    for passphrase in [None, "wrong"]:
        with pytest.raises(OtherError, match="passphrase"):
            keyfade.decrypt(file, KeyDirectory(key, passphrase))


def test_each_failure_has_its_exception(key, tmp_path):
    file = keyfade.encrypt(b"hello", [key.recipient()])
    other = KeyDirectory.create(tmp_path / "other", window=None)
    failures = [
        (OtherError, 1, lambda: KeyDirectory.create(key, window=None)),
        (OtherError, 1, lambda: keyfade.encrypt_file(tmp_path / "no", tmp_path / "out", [])),
        (UsageError, 2, lambda: keyfade.encrypt(b"", [])),
        (keyfade.NotForKeyError, 3, lambda: keyfade.decrypt(file, other)),
        (DamagedError, 5, lambda: keyfade.decrypt(file[:-1], key)),
        (DamagedError, 5, lambda: key.forget(file[:-1])),
    ]
    for kind, code, call in failures:
        with pytest.raises(kind) as caught:
            call()
        assert caught.value.exit_code == code
    assert keyfade.decrypt(file, key) == b"hello"


def test_warnings_reach_the_log(key, caplog):
    other = "age1ql3z7hjy54pw3hyww5ayyfg7zqgvc7w3j2elw8zmrj2kg5sfn9aqmcac8p"
    keyfade.encrypt(b"text", [key.recipient(), other])
    assert [(record.name, record.levelname) for record in caplog.records] == [
        ("keyfade", "WARNING")
    ]
    assert "forget" in caplog.text


def test_only_a_path_is_ever_pickled(key):
    assert pickle.loads(pickle.dumps(key)).recipient() == key.recipient()
    with pytest.raises(TypeError, match="passphrase"):
        pickle.dumps(KeyDirectory(key, "secret"))


def test_the_only_copy_of_a_message_and_the_input_are_never_replaced(tmp_path):
    key = KeyDirectory.create(tmp_path / "key", window=None, read_once=True)
    first, second, tip = (tmp_path / name for name in ["first", "second", "tip"])
    for path in [first, second]:
        path.write_bytes(keyfade.encrypt(path.name.encode(), [key]))
    keyfade.decrypt_file(first, tip, key)
    with pytest.raises(UsageError, match="force=True"):
        keyfade.decrypt_file(second, tip, key)
    with pytest.raises(UsageError, match="replace the input"):
        keyfade.decrypt_file(second, second, key, force=True)
    with pytest.raises(UsageError, match="replace the input"):
        keyfade.encrypt_file(tip, tip, [key])
    assert tip.read_bytes() == b"first"
    keyfade.decrypt_file(second, tip, key, force=True)
    assert tip.read_bytes() == b"second"


def test_a_key_at_hand_gives_its_own_recipient_and_refuses_a_forgotten_tag(key, tmp_path):
    recipient, other = key.recipient(), KeyDirectory.create(tmp_path / "other", window=None)
    (tmp_path / "key/recipient.txt").write_text(other.recipient())
    assert key.recipient() == recipient
    key.forget_tag("case\u00a0 17")
    with pytest.raises(ForgottenError, match="never open"):
        keyfade.encrypt(b"", [key], tags=["Case 17"])
    assert keyfade.decrypt(keyfade.encrypt(b"kept", [key], tags=["case 18"]), key) == b"kept"


def test_only_a_whole_file_is_forgotten_and_other_readers_are_named(key, tmp_path, caplog):
    other = KeyDirectory.create(tmp_path / "other", window=None)
    file = keyfade.encrypt(bytes(300_000), [key, other])
    with pytest.raises(DamagedError):
        key.forget(file[:100_000] + b"junk")
    assert len(keyfade.decrypt(file, key)) == 300_000
    key.forget(file)
    assert "may still open for the keyfade key" in caplog.text
