"""Backbones from timm and from the Hugging Face hub, by name or from a folder."""

import difflib
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from torch import Tensor, nn

from evenhand.core.errors import EvenhandError
from evenhand.vision.networks.architecture import Architecture

_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Pretrained:
    body: nn.Module
    architecture: Architecture
    size: int
    any_size: bool
    mean: tuple[float, ...]
    std: tuple[float, ...]
    crop: float | None


class _HubFeatures(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Tensor:
        output = self.model(pixel_values=images)
        pooled = getattr(output, "pooler_output", None)
        return output.last_hidden_state[:, 0] if pooled is None else pooled.flatten(1)


def load_pretrained(name: str) -> Pretrained:
    if name.startswith("hf:"):
        return _from_hub(name.removeprefix("hf:"), name)
    if Path(name).is_dir():
        return _from_folder(Path(name))
    import timm

    if "/" in name or ":" in name or not timm.is_model(name):
        raise _unknown(name, timm.list_models())
    if "." not in name and timm.list_pretrained(f"{name}.*"):
        name = f"{name}.{timm.models.get_pretrained_cfg(name).tag}"  # type: ignore[union-attr]
    if name not in (known := timm.list_pretrained()):
        raise _unknown(name, known)
    return _from_timm(name, name, {})


def rebuild_pretrained(architecture: Architecture) -> nn.Module:
    """The same layers with random weights. Nothing is downloaded."""
    config: dict[str, Any] = dict(architecture.config)
    if architecture.family == "hf":
        transformers = _transformers()
        settings = transformers.AutoConfig.for_model(**_without_code(config))
        model = transformers.AutoModel.from_config(settings, trust_remote_code=False)
        return _HubFeatures(_without_pooler(model))
    import timm

    # The entry point takes only layer settings, where `create_model` would also open files.
    return timm.models.model_entrypoint(config["architecture"])(
        **config["arguments"] | {"pretrained": False, "num_classes": 0}
    )


def _without_code(config: dict[str, Any]) -> dict[str, Any]:
    """Drop the keys by which transformers would fetch classes or kernels from a hub repository."""
    return {
        key: _without_code(value) if isinstance(value, dict) else value
        for key, value in config.items()
        if key != "auto_map" and "_implementation" not in key
    }


def _unknown(name: str, known: list[str]) -> EvenhandError:
    built_in = ["small-cnn", "scratch-resnet18", "occam-resnet18", "alexnet"]
    nearest = difflib.get_close_matches(name, [*built_in, *known], n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return EvenhandError(
        f"There is no model {name!r}.{hint} Use small-cnn, a pretrained timm model such as "
        "resnet18.a1_in1k, hf:<hub name>, or a folder that holds a model."
    )


@contextmanager
def _fetching(name: str) -> Iterator[None]:
    hub_log = logging.getLogger("huggingface_hub")
    level = hub_log.level
    hub_log.setLevel(logging.ERROR)
    try:
        yield
    except EvenhandError:
        raise
    except Exception as error:  # Each layer of the hub's client raises its own kinds.
        reason = (str(error).strip() or type(error).__name__).splitlines()[0][:200]
        raise EvenhandError(
            f"Cannot load the weights of {name}: {reason} Check the name and the network "
            "connection for the download, or give --model a folder that holds the model's "
            "config.json and model.safetensors. small-cnn needs no download."
        ) from None
    finally:
        hub_log.setLevel(level)


def _from_folder(folder: Path) -> Pretrained:
    try:
        config = json.loads((folder / "config.json").read_bytes())
    except (OSError, ValueError):
        config = None
    if not isinstance(config, dict) or not any(folder.glob("*.safetensors")):
        raise EvenhandError(
            f"{folder} is not a model folder. It needs config.json and model.safetensors, as timm "
            "and transformers save them."
        )
    if "architecture" in config:
        return _from_timm(f"local-dir:{folder}", str(folder), config.get("model_args", {}))
    return _from_hub(str(folder), str(folder))


def _from_timm(source: str, name: str, arguments: dict[str, Any]) -> Pretrained:
    import timm

    with _fetching(name):
        body = timm.create_model(source, pretrained=True, num_classes=0)
    known: Any = body.pretrained_cfg
    config = {"architecture": known["architecture"], "arguments": arguments}
    return Pretrained(
        body,
        Architecture(family="timm", name=name, config=config, pretrained=True),
        size=known["input_size"][-1],
        any_size=not known.get("fixed_input_size", False),
        mean=tuple(known["mean"]),
        std=tuple(known["std"]),
        crop=min(known.get("crop_pct", 0.875), 1) if known.get("crop_mode") == "center" else None,
    )


def _transformers() -> ModuleType:
    try:
        import transformers
    except ImportError:
        raise EvenhandError(
            "Hugging Face models need the extra `hub`. In evenhand's folder, run: "
            "pip install '.[hub]'"
        ) from None
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def _without_pooler(model: Any) -> nn.Module:
    # A classifier's checkpoint has no weights for a dense pooler, which would stay random.
    if isinstance(getattr(model, "pooler", None), nn.Module) and list(model.pooler.parameters()):
        model.pooler = None
    return model


def _from_hub(source: str, name: str) -> Pretrained:
    transformers = _transformers()
    with _fetching(name):
        model = transformers.AutoModel.from_pretrained(
            source, use_safetensors=True, trust_remote_code=False
        )
        if model.main_input_name != "pixel_values":
            raise EvenhandError(f"{name} is not an image backbone. Try hf:facebook/dinov2-small.")
        processor = transformers.AutoImageProcessor.from_pretrained(source, trust_remote_code=False)
    resized = dict(processor.size)
    shape = dict(processor.crop_size) if getattr(processor, "do_center_crop", False) else resized
    side, shorter = shape.get("height") or shape["shortest_edge"], resized.get("shortest_edge")
    config = json.loads(model.config.to_json_string(use_diff=False))
    config.pop("_name_or_path", None)
    return Pretrained(
        _HubFeatures(_without_pooler(model.float())),
        Architecture(family="hf", name=name, config=config, pretrained=True),
        size=side,
        any_size=False,
        mean=tuple(processor.image_mean or _IMAGENET_MEAN),
        std=tuple(processor.image_std or _IMAGENET_STD),
        crop=getattr(processor, "crop_pct", None) or (min(side / shorter, 1) if shorter else None),
    )
