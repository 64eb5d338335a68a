import functools
import hashlib
import http.server
import threading
from types import SimpleNamespace

import huggingface_hub
import pytest

import resnet_keras as rk
from resnet_keras.utils.pixels import PIXELS
from resnet_keras.weights.presets import PRESETS, Preset
from tests.helpers import TINY, assert_close, tiny
from tests.reference import weights_of
from tests.weights import writing as w


@pytest.fixture
def published(tmp_path, monkeypatch):
    """A preset on a loopback server."""
    (tmp_path / "site").mkdir()
    path = w.classic(tmp_path / "site" / "resnet.h5", weights_of(tiny("keras-frcnn")), version=None)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=path.parent)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url, digest = f"http://127.0.0.1:{server.server_port}/resnet.h5", hashlib.md5(path.read_bytes()).hexdigest()
        monkeypatch.setitem(PRESETS, "tiny", Preset("keras-frcnn", TINY, PIXELS["caffe"], digest, url))
        monkeypatch.setenv("KERAS_HOME", str(tmp_path / "home"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield path
        server.shutdown()


def test_downloads_once_and_leaves_the_keras_cache_alone(published, tmp_path, capsys):
    (namesake := tmp_path / "home" / "models" / "resnet.h5").parent.mkdir(parents=True)
    namesake.write_text("another release")
    model = rk.resnet(TINY, variant="keras-frcnn")
    assert "100%" in capsys.readouterr().err
    assert_close(model.get_weights(), tiny("keras-frcnn").get_weights(), 0)
    published.unlink()
    assert not rk.load_weights(model, "imagenet").left
    assert namesake.read_text() == "another release"


def test_a_wrong_hash_is_not_kept(published, tmp_path):
    published.write_bytes(published.read_bytes() + b"\0")
    with pytest.raises(rk.WeightsError, match="published hash"):
        rk.resnet(weights="tiny")
    assert not list((tmp_path / "home" / "resnet_keras").iterdir())


def test_a_failed_download_says_where_to_put_the_file(published):
    moved = published.rename(published.with_name("moved"))
    with pytest.raises(rk.WeightsError, match=r"404.*save it as") as raised:
        rk.resnet(weights="tiny")
    moved.rename(str(raised.value).rpartition("save it as ")[2])
    assert rk.resnet(weights="tiny").output.shape == (None, 5)


def test_a_hub_preset_works_offline_once_cached(pretrained, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", None)
    assert_close(rk.ResNet18().get_weights(), pretrained.get_weights(), 0)


@pytest.fixture
def unpinned(tmp_path, monkeypatch):
    """A preset on a hub that cannot be reached, with its file and that file's SHA-256."""
    path = w.safe(tmp_path / "published", w.state_dict(weights_of(tiny())))
    monkeypatch.setitem(PRESETS, "tiny", Preset("torchvision", TINY, PIXELS["torch"], None))
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", None)
    return path, hashlib.sha256(path.read_bytes()).hexdigest()


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[-4] ^= 1
    path.write_bytes(data)


def test_the_hubs_cache_may_store_a_file_under_another_hash(unpinned, tmp_path, monkeypatch):
    path, digest = unpinned
    shared = path.rename(tmp_path / ("ab" * 32))
    (tmp_path / digest).symlink_to(shared)
    (tmp_path / "model.safetensors").symlink_to(tmp_path / digest)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: f"{tmp_path}/model.safetensors")
    assert_close(rk.resnet(weights="tiny").get_weights(), tiny().get_weights(), 0)
    flip_a_bit(shared)
    with pytest.raises(rk.WeightsError, match="published hash"):
        rk.resnet(weights="tiny")


@pytest.mark.parametrize("connected", [True, False])
def test_an_unpinned_file_that_was_placed_by_hand_is_checked(connected, unpinned, tmp_path, monkeypatch):
    path, digest = unpinned
    (tmp_path / "resnet_keras").mkdir()
    path = path.rename(tmp_path / "resnet_keras" / "tiny.safetensors")
    with pytest.raises(rk.WeightsError, match=r"without a connection.* as .*tiny\.sha256"):
        rk.resnet(weights="tiny")
    with monkeypatch.context() as patch:
        if connected:
            patch.setattr(huggingface_hub, "get_hf_file_metadata", lambda url, **_: SimpleNamespace(etag=digest))
        else:
            path.with_suffix(".sha256").write_text(f"SHA256: {digest}\n")
        assert_close(rk.resnet(weights="tiny").get_weights(), tiny().get_weights(), 0)
    flip_a_bit(path)
    with pytest.raises(rk.WeightsError, match="published hash"):
        rk.resnet(weights="tiny")


def test_a_repository_on_the_hub_by_name(pretrained):
    model = rk.resnet(weights="hf://timm/resnet18.a1_in1k")
    # A model's first call is not compiled and later ones are, which moves the last digits. So both are new.
    assert rk.classify(model, rk.SAMPLE_PHOTO) == rk.classify(rk.ResNet18(), rk.SAMPLE_PHOTO)
    with pytest.raises(rk.WeightsError, match="hf://owner/name"):
        rk.resnet(weights="hf://resnet18")


def test_a_repositorys_config_is_not_lost_to_a_bad_connection(tmp_path, monkeypatch):
    def download(repository, name, revision):
        if name != "model.safetensors":
            raise huggingface_hub.utils.LocalEntryNotFoundError("no connection")
        return w.safe(tmp_path / name, w.state_dict(weights_of(tiny())))

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    with pytest.raises(rk.WeightsError, match=r"download failed \(no connection"):
        rk.resnet(weights="hf://owner/name", variant="torchvision")


def test_a_timeout_of_decades_is_cut_to_one_that_a_socket_takes(monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    assert 1000 * rk.weights.download._hub().constants.HF_HUB_ETAG_TIMEOUT < 2**31
