# The formats of a sparse matrix, and the arguments of a product with one. spmv and spmm extend this.
axes:
  dtype: [float32, float64, complex64, complex128]
  format: [csr, ell, coo, jds, jds_t, dia, panels, csr64]
derived:
  index_bits: 64
  is_panels: format == 'panels'
  index: int64 if format == 'csr64' else int32
  has_tiles: format in ('csr', 'panels')
# The templates' opening comments give each format's layout. An array that it does not use has a 0 in its shape.
args:
  m: int64
  n: int64
  entries: int64
  width: int64
  panel: int64
  span: int64
  groups: int64
  alpha: dtype
  values:
    in: dtype
    shape: "[width, m] if format in ('ell', 'dia') else [groups, 8] if is_panels else [entries]"
    align: 16 if is_panels else 1
  columns:
    in: uint16 if is_panels else index
    shape: "[width, m] if format == 'ell' else [width] if format == 'dia' else [groups, 8] if is_panels else [entries]"
    align: 8 if is_panels else 1
  starts:
    in: index
    shape: "[width + 1 if format == 'jds_t' else 0 if format in ('ell', 'coo', 'dia') else m + 1]"
  rows:
    in: int32
    shape: >
      [ceil_div(m + entries, span) + 1 if has_tiles else entries if format == 'coo' else m if 'jds' in format else 0]
  places: {in: uint16, shape: [groups if is_panels else 0, 8], align: 8}
  members: {in: int32, shape: [groups if is_panels else 0]}
  bounds: {in: int32, shape: ["ceil_div(m + entries, span) + ceil_div(n, panel) + 2 if is_panels else 0"]}
  x: {in: dtype, shape: [n]}
  beta: dtype
  y: {inout: dtype, shape: [m]}
accepts:
  only csr64 has indices past 32 bits: index == int64 or max(m, n, entries) < 2**31
