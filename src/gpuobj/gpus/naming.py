"""Resolves what people type to GPUs."""

import re
from collections.abc import Iterable
from functools import cache

from gpuobj.gpus.catalogue import Gpu, catalogue, features_of, product_gpus
from gpuobj.gpus.targets import AmdTarget, CudaTarget, parse_target, split_list
from gpuobj.model.errors import RequestError
from gpuobj.model.kinds import Maker

_LONGEST_VALUE = 1000
_FUTURE_SM = range(130, 200)
_BRANDS: dict[Maker, str] = {
    "nvidia": "nvidia|geforce|tesla",
    "amd": "amd|radeon|instinct",
    "intel": "intel|arc|datacentergpu",
}
_BRAND = re.compile(f"(?:{'|'.join(_BRANDS.values())})*")
_SERIES = re.compile("quadro|jetson|grid|rtx|gtx|gt|rx|aipro|pro")
_ASIDE = re.compile(
    r"\((?:tm|r|nvgpu)\)|\b(?:mig\b|w/|with radeon\b).*|(?<![a-z0-9])\d+ ?gb?(?![a-z0-9])"
)


# What may follow a model without changing its architecture. Anything else is another product.
_VARIANT = re.compile(
    r"(?:sxm\d?|pcie|nvl(?:\d\d?)?|hbm\de?|oam|vf|hf|ac|dgxs|fhhl|(?:16|32|40|80|94|96|141)gb"
    r"|laptop|mobile|gpu|graphics|accelerator|tensorcore|generation|with|maxq|design|blackwell"
    r"|workstation|server|edition|active|dualslot|sff)*"
)
_LAPTOP = re.compile("laptop|mobile|maxq")
# From Pascal on, NVIDIA gives a laptop part the architecture of its desktop namesake.
_FIRST_ALIKE_IN_LAPTOPS = 61
_SERIES_SUFFIX = re.compile(r"(?:(?<=[a-z]\d\d)00(?=series))?(?:series|family|xx|x0)?\Z")
_BUILD_SUFFIX = re.compile(r"(?:\+ptx|-real|-virtual)\Z")


def resolve_gpus(values: str | Iterable[str]) -> list[Gpu]:
    """The GPUs that `values` name, in order and without repeats.

    Raises RequestError for a name that is unknown or ambiguous. `auto` is not a name:
    see `gpuobj.gpus.detect.select_gpus`.
    """
    return list(dict.fromkeys(gpu for gpus in resolve_each(values) for gpu in gpus))


def resolve_each(values: str | Iterable[str]) -> list[list[Gpu]]:
    """For each name, its GPU or the members of its family."""
    pieces = [piece.strip() for value in split_list(values) for piece in value.split(";")]
    return [gpus for piece in pieces if piece for gpus in _resolve(piece)]


def _resolve(text: str) -> list[list[Gpu]]:
    if len(text) > _LONGEST_VALUE:
        raise RequestError(f"unknown GPU {text[:40]!r}...: the name is too long")
    text = text.strip("\"'")
    if found := _architecture("".join(text.split())):
        return [found]
    # Before the products, or `5.0 6.0` would be the RTX 5060.
    words = [_architecture(word) for word in text.split()]
    if words and all(words):
        return words
    if product := _product_with_modes(text):
        return [[product]]
    if family := _named_family(text) or _family_of_one_target(text):
        return [family]
    is_list = bool(words and words[0])
    raise _unknown(text.split()[words.index([])] if is_list else text)


def _architecture(word: str) -> list[Gpu]:
    """The GPUs that a target or a named architecture stands for; empty if it is neither."""
    word = _BUILD_SUFFIX.sub("", word.lower())
    for name, members in catalogue().architectures.items():
        if name.lower() == word:
            return [gpu for member in members for gpu in _architecture(member)]
    target = parse_target(word.replace("sm-", "sm_"))
    if isinstance(target, CudaTarget):
        device = CudaTarget(target.sm)
        known = str(device) in catalogue().products or device.sm in _FUTURE_SM
        return [Gpu(str(device), device)] if known else []
    if not isinstance(target, AmdTarget):
        return [Gpu(str(target), target)] if target and str(target) in catalogue().products else []
    if features_of(target.processor) is None:
        return []
    return [Gpu(str(target), _with_checked_modes(target))]


def _with_checked_modes(target: AmdTarget) -> AmdTarget:
    features = features_of(target.processor) or []
    for feature, _ in target.features:
        if feature not in features:
            has = " and ".join(features) or "none"
            raise RequestError(f"{target.processor} has no feature {feature!r}; it has {has}")
    return target


def _product_with_modes(text: str) -> Gpu | None:
    name, colon, modes = _ASIDE.sub(" ", text.lower()).partition(":")
    # rocminfo gives some boards two names, as in `MI250X/MI250`.
    first, *others = (_product(part) for part in name.split("/"))
    if first is None or any(other is None or other.target != first.target for other in others):
        return None
    if not colon:
        return first
    target = parse_target(f"{first.target}:{''.join(modes.split())}")
    return Gpu(first.name, _with_checked_modes(target)) if isinstance(target, AmdTarget) else None


def _product(text: str) -> Gpu | None:
    brand, key = _split_brand(text)
    products = _products_by_key()
    if re.match(r"quadro(?:rtx)?[at]\d", key) and not _longest_match(key):
        key = key.removeprefix("quadro")  # The line goes on without that name.
    if (match := _longest_match(key)) is None:
        return None
    gpu: Gpu | None = products[match]
    if _LAPTOP.search(key, len(match)):
        gpu = _in_a_laptop(match)
    return gpu if gpu and _fits(brand, gpu) else None


def _longest_match(key: str) -> str | None:
    products = _products_by_key()
    for end in range(len(key), 0, -1):
        if key[:end] in products and _VARIANT.fullmatch(key, end):
            return key[:end]
    return None


def _fits(brand: str, gpu: Gpu) -> bool:
    return re.fullmatch(f"(?:{_BRANDS[gpu.vendor]})*", brand) is not None


def _in_a_laptop(key: str) -> Gpu | None:
    """The laptop part of this name; None where it may have another architecture."""
    products = _products_by_key()
    target = products[key].target
    if isinstance(target, CudaTarget) and target.sm >= _FIRST_ALIKE_IN_LAPTOPS:
        return products[key]
    return products[key] if re.search(r"\d(?:m|s|mxt)\Z", key) else products.get(f"{key}m")


def _family_key(text: str) -> tuple[str, str]:
    brand, key = _split_brand(text)
    return brand, _SERIES_SUFFIX.sub("", key, count=1)


def _named_family(text: str) -> list[Gpu]:
    brand, key = _family_key(text)
    for name, members in catalogue().families.items():
        if _split_brand(name)[1] == key.removesuffix("blackwell"):
            gpus = [gpu for member in members for gpu in _architecture(member)]
            if _fits(brand, gpus[0]):
                return gpus if gpus[1:] else [Gpu(name, gpus[0].target)]
    return []


def _family_of_one_target(text: str) -> list[Gpu]:
    """Such as `MI355`, `RX 7900` or `RTX 50 series`, provided that its members are all alike."""
    brand, key = _family_key(text)
    # Whole thousands name both a series and a workstation part.
    if not re.fullmatch(r"[a-z]+\d{2,4}", key) or key.endswith("000"):
        return []
    model = "[1-9]0" if re.search(r"[a-z]\d\d\Z", key) else ""
    member = re.compile(f"{key}{model}[a-z]*")
    gpus = [gpu for known, gpu in _products_by_key().items() if member.fullmatch(known)]
    if len({gpu.target for gpu in gpus}) != 1 or not _fits(brand, gpus[0]):
        return []
    return gpus if len(gpus) == 1 else [Gpu(" ".join(text.upper().split()), gpus[0].target)]


def product_named(text: str) -> Gpu | None:
    """The product that a device calls itself, if the catalogue has it."""
    return _product(text[:_LONGEST_VALUE])


def _split_brand(text: str) -> tuple[str, str]:
    """The leading brand words and the rest, both as bare lower-case letters and digits."""
    squashed = re.sub(r"[\W_]", "", _ASIDE.sub(" ", text.lower()))
    key = _BRAND.sub("", squashed, count=1)
    return squashed.removesuffix(key), key


@cache
def _products_by_key() -> dict[str, Gpu]:
    """Every product under its name, and without its series where that leaves no doubt."""
    full = {_split_brand(name)[1]: gpu for name, gpu in product_gpus().items()}
    short: dict[str, list[Gpu]] = {}
    for key, gpu in full.items():
        if series := _SERIES.match(key):
            short.setdefault(key[series.end() :], []).append(gpu)
    doubtful = {_split_brand(name)[1] for name in catalogue().ambiguous}
    return {
        key: gpus[0]
        for key, gpus in short.items()
        if len(gpus) == 1 and key not in doubtful and features_of(f"gfx{key}") is None
    } | full


def _unknown(text: str) -> RequestError:
    target = parse_target(text)
    if isinstance(target, AmdTarget) and (members := catalogue().generics.get(target.processor)):
        return RequestError(f"{text!r} is not a GPU; name one of {', '.join(members)}")
    similar = _similar_names(text)
    hint = f"; did you mean {' or '.join(similar)}?" if similar else "."
    return RequestError(
        f"unknown GPU {text!r}{hint} Give a product, or a target such as sm_90 or gfx942"
    )


def _similar_names(text: str) -> list[str]:
    from difflib import get_close_matches

    data = catalogue()
    processors = [processor for members in data.processors.values() for processor in members]
    names = {_split_brand(name)[1]: name for name in (*data.products, *processors)}
    names |= {_split_brand(name)[1]: name for name in (*data.architectures, *data.families)}
    names |= {key: gpu.name for key, gpu in _products_by_key().items()}
    target = parse_target(text)
    key = _split_brand(str(target) if target and "." in text else text)[1]
    longer = [known for known in names if len(key) > 3 and key in known]
    swaps = (key[:at] + key[at + 1] + key[at] + key[at + 2 :] for at in range(len(key) - 1))
    keys = [swap for swap in swaps if swap in names] + longer
    keys += get_close_matches(key, names, n=6, cutoff=0.65)
    return list(dict.fromkeys(names[known] for known in keys))[:4]
