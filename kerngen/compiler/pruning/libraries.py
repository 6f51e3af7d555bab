"""Which system headers a kernel can do without, so that the compiler need not read them."""

import re
from collections.abc import Collection, Iterable

# Headers that are slow to compile, each with the words that show that code uses it.
_SIGNS_OF_USE = {
    r"cub/.*": "cub",
    r"thrust/.*": "thrust",
    r"cuda/.*": "cuda",
    r"cooperative_groups.*": "cooperative_groups",
    r"mma\.h": "nvcuda",
    r"cuda_fp16\.h": ".*half.*",
    r"cuda_bf16\.h": ".*bfloat16.*",
    r"cuda_fp8\.h": ".*fp8.*",
    r"cuda\.h": "CU.+|cuuint.*",
    r"(torch|ATen|c10|THC)/.*": "torch|at|c10",
    r"(pybind11|nanobind|opencv2?|E?GL\w*|X11|nvtx3)/.*|(Python|mpi|nccl|omp)\.h": "",
    r"boost/.*": "boost",
    **{
        rf"{name}.*": rf"(?i:{name}).*"
        for name in ("cublas", "cudnn", "cufft", "curand", "cusolver", "cusparse")
    },
    r"algorithm|functional|numeric|iterator|optional": "std",
    r"[io]?(f|s|io)?stream|iomanip|string|vector|deque|list|queue|stack|(unordered_)?(map|set)|memory|chrono"
    r"|random|thread|mutex|future|atomic|condition_variable|regex|filesystem|stdexcept|bits/stdc\+\+\.h": "",
}

# What code often gets by way of a library's header, without asking for it.
_TAKEN_FOR_GRANTED = {
    "assert.h": "assert",
    "float.h": "(FLT|DBL)_[A-Z_]+",
    "limits.h": "U?(CHAR|SHRT|INT|LONG|LLONG)_(MAX|MIN|BIT)",
    "stdint.h": r"u?int\w+_t|U?INT\d+_(MAX|MIN|C)",
    "stdio.h": "printf",
    "limits": "numeric_limits",
    "type_traits": r"is_\w+|enable_if\w*|conditional\w*|remove_\w+|(true|false)_type|integral_constant",
    "utility": r"pair|forward|move|declval|\w*index_sequence",
    **{name: name for name in ("array", "optional", "tuple", "variant")},
    "cuda.h": "CUDA_VERSION|CUtensorMap",
    "cuComplex.h": r"(make_)?cu(Float|Double)?Complex|cuC[a-z]+",
    "cuda_fp16.h": r"(__)?half2?|__\w*half\w*",
    "cuda_bf16.h": r"(__)?nv_bfloat162?|__\w*bfloat16\w*",
    "cuda_fp8.h": r"__nv_\w*fp8\w*",
}
COMMON = "algorithm", "cstddef", "cstdint", "cstdio", "functional", "limits", "type_traits", "utility"

_CUB_PRIMITIVE = re.compile(r"cub/(?:block|warp|thread)/(\w+)\.cuh")


def taken_for_granted(words: Collection[str]) -> list[str]:
    """The standard headers that code with these words probably needs."""
    text = "\n".join(words)
    names = [name for name, signs in _TAKEN_FOR_GRANTED.items() if re.search(f"^(?:{signs})$", text, re.M)]
    return [name for name in names if name.endswith(".h") or "std" in words]


def if_there(headers: Iterable[str]) -> str:
    """NVRTC lacks some of them."""
    return "".join(f"#if __has_include(<{name}>)\n#include <{name}>\n#endif\n" for name in headers)


def needed_headers(header: str, nested: Collection[str], words: Collection[str]) -> list[str]:
    """The header, or those within it that code with these words probably needs."""
    used = []
    if header == "cub/cub.cuh" and "cub" in words:
        folded = {word.lower() for word in words}
        parts = filter(None, map(_CUB_PRIMITIVE.fullmatch, nested))
        used = list(dict.fromkeys(part[0] for part in parts if part[1].replace("_", "") in folded))
    if not used and (_signs(header) is None or is_wanted(header, words)):
        return [header]
    return [*(name for name in taken_for_granted(words) if name in nested), *used]


def is_wanted(header: str, words: Collection[str]) -> bool:
    """Whether code with these words shows that it uses this slow header."""
    signs = _signs(header)
    return bool(signs and re.search(f"^(?:{signs})$", "\n".join(words), re.M))


def _signs(header: str) -> str | None:
    return next((signs for names, signs in _SIGNS_OF_USE.items() if re.fullmatch(names, header)), None)
