"""Tiny models made here, and the real DINOv2. With REQUIRE_DEEP set, nothing is skipped."""

import json
import os
import shutil
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from descriptors import InputError, embeddings, weights
from descriptors.registry import resolve
from gpsim import Store, load_model
from tests import toys

IMAGE = np.random.default_rng(0).integers(256, size=(20, 50, 3), dtype=np.uint8)
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def unavailable(reason):
    (pytest.fail if os.environ.get("REQUIRE_DEEP") else pytest.skip)(reason)


@pytest.fixture
def deep(gpsim):
    if not (find_spec("torch") and find_spec("transformers")):
        unavailable("the extra 'deep' is not installed")


def save(folder, kind="vit", seed=0):
    import torch
    import transformers as t

    torch.manual_seed(seed)
    if kind == "vit":
        sizes = {"hidden_size": 8, "intermediate_size": 8, "image_size": 32, "patch_size": 8}
        model = t.ViTForImageClassification(t.ViTConfig(num_hidden_layers=1, num_attention_heads=2, **sizes))
    else:
        model = t.ResNetForImageClassification(t.ResNetConfig(embedding_size=4, hidden_sizes=[6], depths=[1]))
    model.save_pretrained(folder)
    settings = {"size": 32, "resample": 3, "image_mean": MEAN, "image_std": STD}
    Path(folder, weights.PREPROCESSOR).write_text(json.dumps(settings))
    return model.base_model.eval()


def expected(model, side):
    import torch

    pixels = (np.asarray(Image.fromarray(IMAGE).resize((side, side), Image.BICUBIC)) / 255 - MEAN) / STD
    hidden = model(torch.tensor(pixels).float().permute(2, 0, 1)[None]).last_hidden_state[0].detach().numpy()
    parts = [hidden[0], hidden[1:].mean(axis=0)] if hidden.ndim == 2 else [hidden.mean(axis=(1, 2))]
    return np.concatenate([part / np.linalg.norm(part) for part in parts])


@pytest.mark.parametrize("kind", ["vit", "resnet"])
def test_a_local_model_gives_its_own_output(kind, deep):
    model = save("Tiny", kind)
    (descriptor,) = resolve(["Mine=hf:Tiny"])
    assert (descriptor.name, descriptor.metric) == ("Mine", "l2")
    assert_allclose(descriptor.extract(IMAGE), expected(model, 32), atol=1e-5)


def test_workers_and_company_change_no_bit(deep, gpsim, images, processes):
    save("tiny")
    gpsim("index images -o workers.h5 --descriptors v=hf:tiny --workers 2")
    Path("images/red").rename("red")
    gpsim("index images -o grown.h5 --descriptors v=hf:tiny --workers 1")
    Path("red").rename("images/red")
    gpsim("index images -o grown.h5 --workers 1")
    assert Path("grown.h5").read_bytes() == Path("workers.h5").read_bytes()


def test_other_weights_are_refused_and_moved_ones_are_not(deep, gpsim, images):
    save("tiny")
    gpsim("index images -o store.h5 --descriptors v=hf:tiny")
    gpsim(f"train store.h5 -o run {toys.QUICK}")
    before = gpsim("classify run images").out
    Path("tiny").rename("moved")
    gpsim("classify run images", fails=("no folder", "tiny"))
    gpsim("index images -o moved.h5 --descriptors v=hf:moved")
    assert gpsim("classify run moved.h5").out == before
    save("tiny", seed=1)
    gpsim("index images -o other.h5 --descriptors v=hf:tiny")
    shutil.copy(images[0], "images/red/new.png")
    grow = "index images -o store.h5"
    for line in ("classify run images", "classify run other.h5", grow, f"{grow} --descriptors v=hf:tiny"):
        gpsim(line, fails=("weights", "digest"))
    gpsim(f"{grow} --descriptors v=hf:moved")


def test_unusable_folders_are_refused(deep, gpsim, images):
    save("tiny")
    line, config = "index images -o store.h5 --descriptors v=hf:tiny", Path("tiny/config.json")
    sound = json.loads(config.read_text())
    config.write_text(json.dumps(sound | {"num_hidden_layers": 2}))
    gpsim(line, fails="lack the weights")
    Path("tiny/own.py").write_text("open('ran', 'w')")
    config.write_text(
        json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.C", "AutoModel": "own.M"}})
    )
    gpsim(line, fails="without further code")
    assert not Path("ran").exists()
    Path("tiny/model.safetensors").rename("tiny/pytorch_model.bin")
    gpsim(line, fails="safetensors")


def test_a_failed_download_names_the_remedy(deep, gpsim, images, monkeypatch):
    def fail(*_, **__):
        raise ConnectionError("no network")

    monkeypatch.setattr("huggingface_hub.snapshot_download", fail)
    gpsim("index images -o store.h5 --descriptors dinov2", fails=("dinov2-small", "no network", "hf:FOLDER"))


def test_a_missing_extra_names_the_remedy(gpsim, images, monkeypatch):
    monkeypatch.setattr(embeddings, "find_spec", lambda _: None)
    gpsim("index images -o store.h5 --descriptors default,dinov2", fails="gpsim[deep]")


def test_dinov2(deep, gpsim, tmp_path):
    import transformers

    try:
        folder, _ = weights.locate("facebook/dinov2-small")
    except InputError as error:
        unavailable(str(error))
    (descriptor,) = resolve(["dinov2"])
    assert descriptor.n_features == embeddings.NAMED["dinov2"][1]
    reference = transformers.AutoModel.from_pretrained(folder)
    assert_allclose(descriptor.extract(IMAGE), expected(reference, 224), atol=1e-4)

    paths = toys.write_images(tmp_path / "images", 3)
    gpsim("index images -o store.h5 --descriptors gch,dinov2")
    gpsim(f"train store.h5 -o run {toys.QUICK} --set descriptors=dinov2 --set k=1")
    with Store("store.h5") as store:
        assert load_model("run").views == [store.views["dinov2"]]
        assert store.views["dinov2"].weights.startswith("facebook/dinov2-small@")
    assert toys.column(gpsim("classify run", paths[0], paths[-1]).out, "predicted") == ["red", "blue"]
