"""A pretrained network that turns an image into a vector. The only user of PyTorch and transformers."""

import json
from pathlib import Path

import numpy as np
import torch
import transformers
from PIL import Image

from descriptors.weights import PREPROCESSOR


class Network:
    def __init__(self, folder: Path) -> None:
        transformers.logging.set_verbosity_error()  # It would list each weight of an unused classifier.
        transformers.logging.disable_progress_bar()
        model, report = transformers.AutoModel.from_pretrained(
            folder,
            use_safetensors=True,
            trust_remote_code=False,
            attn_implementation="eager",  # A config could otherwise name a kernel to download.
            local_files_only=True,
            dtype=torch.float32,
            output_loading_info=True,
        )
        # Absent weights are drawn at random. Classifiers are often saved without a pooler.
        if lacking := sorted(key for key in report["missing_keys"] if "pooler" not in key):
            raise ValueError(f"its files lack the weights {lacking[0]}")
        self._has_pooler = not report["missing_keys"]
        self._model = getattr(model, "vision_model", model).eval()
        self._has_class_token = any(
            name.endswith(("cls_token", "class_embedding")) for name, _ in self._model.named_parameters()
        )
        self._settings = json.loads((folder / PREPROCESSOR).read_text(encoding="utf-8"))

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """One image on one thread, since the rounding of a product depends on both counts."""
        torch.set_num_threads(1)
        with torch.inference_mode():
            output = self._model(pixel_values=torch.from_numpy(self._pixels(image)))
        hidden, pooled = output.last_hidden_state[0], getattr(output, "pooler_output", None)
        if hidden.ndim == 2 and self._has_class_token:
            parts = [hidden[0], hidden[1:].mean(0)]
        elif pooled is not None and self._has_pooler:
            parts = [pooled.flatten()]
        else:
            parts = [hidden.mean(0 if hidden.ndim == 2 else (1, 2))]
        return torch.cat([torch.nn.functional.normalize(part, dim=0) for part in parts]).numpy()

    def _pixels(self, image: np.ndarray) -> np.ndarray:
        """The whole picture at the size that the network takes: a crop would lose a figure's margins."""
        get = self._settings.get
        crop = get("crop_size") if get("do_center_crop", True) else None
        size = crop or self._settings["size"]
        if isinstance(size, dict):
            size = [size.get(side) or size["shortest_edge"] for side in ("width", "height")]
        width, height = np.broadcast_to(size, 2).tolist()
        resized = Image.fromarray(image).resize((width, height), get("resample", Image.Resampling.BILINEAR))
        pixels = np.asarray(resized, np.float64)
        if get("do_rescale", True):
            pixels = pixels * get("rescale_factor", 1 / 255)
        if get("do_normalize", True):
            pixels = (pixels - get("image_mean", 0.5)) / get("image_std", 0.5)
        return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)
