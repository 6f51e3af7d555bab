"""Lay a CSR matrix out in each format, and read it back. templates/spmv/product.cu.j2 gives the layouts."""

import os
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from kerngen import ArgumentError
from kerngen.spec.arithmetic import ceil_div

Csr: TypeAlias = sparse.csr_array  # with sorted, distinct indices, which are 32-bit if they can be
Stored = dict[str, Any]  # the family's arrays and sizes
Entries = tuple[NDArray[Any], NDArray[Any], NDArray[Any]]  # rows, columns and values

GROUP = 8  # entries

# A panel of x, and a tile of products with its gaps, each fit in the 64 KB of shared memory of any GPU.
PANEL_BYTES, SPAN_BYTES = 65536, 61440

_CSR_SPAN = 1024
_FREE_BYTES, _MAX_GROWTH = 2**30, 8


def pack(matrix: Csr, format: str, **options: int) -> Stored:
    """All the family's arguments that describe the matrix."""
    if needs_64_bits(matrix) and format != "csr64":
        limit = f"under {2**31:,} rows, columns and entries each"
        raise ArgumentError(f"{format} holds {limit}. Use format='csr64' or 'auto'.")
    m, n = matrix.shape
    sizes = {"m": m, "n": n, "entries": matrix.nnz, "width": longest_row(matrix)}
    return {**sizes, "panel": 0, "span": 0, "groups": 0, **FORMATS[format][0](matrix, **options)}


def unpack(stored: Mapping[str, Any], format: str) -> Csr:
    rows, columns, values = FORMATS[format][1](stored)
    return sparse.csr_array((values, (rows, columns)), shape=(stored["m"], stored["n"]))


def needs_64_bits(matrix: Csr) -> bool:
    return bool(max(*matrix.shape, matrix.nnz) >= 2**31)


def host_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def longest_row(matrix: Csr) -> int:
    return int(np.diff(matrix.indptr).max(initial=0))


def csr_bytes(matrix: Csr) -> int:
    return int(matrix.data.nbytes + matrix.indices.nbytes + matrix.indptr.nbytes)


def diagonals_of(matrix: Csr) -> tuple[NDArray[Any], NDArray[Any]]:
    """The offsets of those that hold an entry, and for each entry which of them it is on."""
    offsets = matrix.indices - _rows_of(matrix.indptr)
    if not offsets.size:
        return offsets, offsets
    lowest = int(offsets.min())
    if int(offsets.max()) - lowest > offsets.size:  # a table would be larger than the matrix
        return np.unique(offsets, return_inverse=True)
    offsets -= lowest
    is_used = np.zeros(offsets.max() + 1, bool)
    is_used[offsets] = True
    return (np.flatnonzero(is_used) + lowest).astype(np.int32), (np.cumsum(is_used, dtype=np.int32) - 1)[
        offsets
    ]


def _rows_of(starts: NDArray[Any]) -> NDArray[Any]:
    return np.repeat(np.arange(starts.size - 1, dtype=starts.dtype), np.diff(starts))


def _ranks_of(starts: NDArray[Any]) -> NDArray[Any]:
    """Each entry's place in its row."""
    ranks = np.arange(int(starts[-1]), dtype=np.int32)
    ranks -= np.repeat(starts[:-1], np.diff(starts))
    return ranks


def _starts_of(lengths: NDArray[Any]) -> NDArray[Any]:
    return np.array(np.append(0, np.cumsum(lengths)), np.int32)


def _stable_order(keys: NDArray[Any]) -> NDArray[Any]:
    """NumPy sorts keys of up to 16 bits in linear time."""
    return np.argsort(keys.astype(np.min_scalar_type(keys.max(initial=0))), kind="stable")


def _require_room(matrix: Csr, format: str, width: int, slot_bytes: int) -> None:
    needed, plain = width * matrix.shape[0] * slot_bytes, csr_bytes(matrix)
    if needed > min(max(_FREE_BYTES, _MAX_GROWTH * plain), host_memory() // 2):
        raise ArgumentError(
            f"{format} would pad {matrix.shape[0]:,} rows to {width:,} entries each, which takes "
            f"{needed:,} bytes of memory. Use format='csr' or 'auto': csr takes {plain:,}."
        )


def _cut_path(matrix: Csr, span: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """The first row and entry of each span, and then their ends. Row r ends at step starts[r + 1] + r."""
    steps = matrix.shape[0] + matrix.nnz
    cuts = np.minimum(np.arange(ceil_div(steps, span) + 1) * span, steps)
    first_rows = np.searchsorted(matrix.indptr[1:] + np.arange(matrix.shape[0]), cuts)
    return first_rows.astype(np.int32), (cuts - first_rows).astype(np.int32)


def _pack_csr(matrix: Csr, span: int = _CSR_SPAN) -> Stored:
    plain = {"values": matrix.data, "columns": matrix.indices, "starts": matrix.indptr}
    return {**plain, "rows": _cut_path(matrix, span)[0], "span": span}


def _unpack_csr(stored: Mapping[str, Any]) -> Entries:
    return _rows_of(stored["starts"]), stored["columns"], stored["values"]


def _pack_csr64(matrix: Csr) -> Stored:
    columns, starts = (each.astype(np.int64, copy=False) for each in (matrix.indices, matrix.indptr))
    return {"values": matrix.data, "columns": columns, "starts": starts}


def _pack_coo(matrix: Csr) -> Stored:
    return {"values": matrix.data, "columns": matrix.indices, "rows": _rows_of(matrix.indptr)}


def _unpack_coo(stored: Mapping[str, Any]) -> Entries:
    return stored["rows"], stored["columns"], stored["values"]


def _pack_ell(matrix: Csr) -> Stored:
    shape = longest_row(matrix), matrix.shape[0]
    _require_room(matrix, "ell", shape[0], matrix.dtype.itemsize + 4)
    values, columns = np.zeros(shape, matrix.dtype), np.full(shape, -1, np.int32)
    is_entry = np.arange(shape[0]) < np.diff(matrix.indptr)[:, None]
    values.T[is_entry], columns.T[is_entry] = matrix.data, matrix.indices
    return {"values": values, "columns": columns}


def _unpack_ell(stored: Mapping[str, Any]) -> Entries:
    is_entry = stored["columns"] >= 0
    return is_entry.nonzero()[1], stored["columns"][is_entry], stored["values"][is_entry]


def _pack_jds(matrix: Csr) -> Stored:
    lengths = np.diff(matrix.indptr)
    rows = _stable_order(longest_row(matrix) - lengths).astype(np.int32)
    starts = _starts_of(lengths[rows])
    sources = np.repeat(matrix.indptr[rows], lengths[rows]) + _ranks_of(starts)
    return {
        "values": matrix.data[sources],
        "columns": matrix.indices[sources],
        "starts": starts,
        "rows": rows,
    }


def _unpack_jds(stored: Mapping[str, Any]) -> Entries:
    return stored["rows"][_rows_of(stored["starts"])], stored["columns"], stored["values"]


def _pack_jds_t(matrix: Csr) -> Stored:
    jagged = _pack_jds(matrix)
    ranks = _ranks_of(jagged["starts"])
    starts = _starts_of(np.bincount(ranks))
    places = starts[ranks] + _rows_of(jagged["starts"])
    values, columns = np.empty_like(matrix.data), np.empty_like(matrix.indices)
    values[places], columns[places] = jagged["values"], jagged["columns"]
    return {**jagged, "values": values, "columns": columns, "starts": starts}


def _unpack_jds_t(stored: Mapping[str, Any]) -> Entries:
    return stored["rows"][_ranks_of(stored["starts"])], stored["columns"], stored["values"]


def _pack_dia(matrix: Csr) -> Stored:
    offsets, numbers = diagonals_of(matrix)
    _require_room(matrix, "dia", offsets.size, matrix.dtype.itemsize)
    values = np.full((offsets.size, matrix.shape[0]), -0.0, matrix.dtype)
    values[numbers, _rows_of(matrix.indptr)] = matrix.data + 0  # which turns -0 into 0
    return {"values": values, "columns": offsets, "width": offsets.size}


def _unpack_dia(stored: Mapping[str, Any]) -> Entries:
    values = stored["values"]
    numbers, rows = np.nonzero((values.real != 0) | ~np.signbit(values.real))
    return rows, rows + stored["columns"][numbers], values[numbers, rows]


def _pack_panels(matrix: Csr, panel: int = 0, span: int = 0) -> Stored:
    n, size = matrix.shape[1], matrix.dtype.itemsize
    panel, span = panel or PANEL_BYTES // size, span or SPAN_BYTES // size
    first_rows, first_entries = _cut_path(matrix, span)

    # A run is the entries of one panel and one tile. Each is padded to whole groups.
    order = _stable_order(matrix.indices // panel)
    (panels, columns), tiles = np.divmod(matrix.indices[order], panel), _rows_of(first_entries)[order]
    runs: NDArray[Any] = np.flatnonzero(np.diff(panels, prepend=-1) | np.diff(tiles, prepend=-1))
    lengths = np.diff(runs, append=matrix.nnz)
    counts = -(-lengths // GROUP)
    slots = np.repeat(GROUP * (np.cumsum(counts) - counts) - runs, lengths) + np.arange(matrix.nnz)
    group_tiles, group_panels = np.repeat(tiles[runs], counts), np.repeat(panels[runs], counts)

    def padded(items: NDArray[Any], dtype: Any, padding: int) -> NDArray[Any]:
        array = np.full(GROUP * group_tiles.size, padding, dtype)
        array[slots] = items
        return array.reshape(-1, GROUP)

    by_tile = np.bincount(group_tiles, minlength=first_rows.size - 1)
    by_panel = np.bincount(group_panels, minlength=ceil_div(n, panel))
    return {
        "values": padded(matrix.data[order], matrix.dtype, 0),
        "columns": padded(columns, np.uint16, 0),
        "places": padded(order - first_entries[tiles], np.uint16, span),
        "starts": matrix.indptr,
        "rows": first_rows,
        "members": _stable_order(group_tiles).astype(np.int32),
        "bounds": np.concatenate([_starts_of(by_tile), _starts_of(by_panel)]),
        **{"panel": panel, "span": span, "groups": group_tiles.size},
    }


def _unpack_panels(stored: Mapping[str, Any]) -> Entries:
    first_rows, span = stored["rows"], stored["span"]
    tiles, panels = np.empty(stored["groups"], np.int64), _rows_of(stored["bounds"][first_rows.size :])
    tiles[stored["members"]] = _rows_of(stored["bounds"][: first_rows.size])
    is_entry = stored["places"] < span
    entries = ((tiles * span - first_rows[tiles])[:, None] + stored["places"])[is_entry]
    columns = (panels[:, None] * stored["panel"] + stored["columns"])[is_entry]
    return _rows_of(stored["starts"])[entries], columns, stored["values"][is_entry]


FORMATS: dict[str, tuple[Callable[..., Stored], Callable[[Mapping[str, Any]], Entries]]] = {
    "csr": (_pack_csr, _unpack_csr),
    "ell": (_pack_ell, _unpack_ell),
    "coo": (_pack_coo, _unpack_coo),
    "jds": (_pack_jds, _unpack_jds),
    "jds_t": (_pack_jds_t, _unpack_jds_t),
    "dia": (_pack_dia, _unpack_dia),
    "panels": (_pack_panels, _unpack_panels),
    "csr64": (_pack_csr64, _unpack_csr),
}
