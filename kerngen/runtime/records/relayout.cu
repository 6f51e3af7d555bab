// Copies an array to another layout: any strides, either byte order, and with signs flipped.
// An element is one or two parts of `width` bytes. transfer.py packs the argument.
//
// Aligned elements move in tiles over the first two axes, so that reads and writes are both coalesced.
// The target runs fastest along the first axis, and the source along the first or the second.

constexpr int MAX_DIMENSIONS = 16;

struct Side {
    unsigned char* address;
    long long swapped;
    long long strides[MAX_DIMENSIONS];  // in bytes
};

struct Copy {
    Side from, to;
    long long elements, dimensions, parts, width;
    unsigned long long flips[2];       // the bits to invert in each part
    long long shape[MAX_DIMENSIONS];   // fastest first
};

static __device__ bool is_word(const unsigned char* at, int width, bool swapped)
{
    return !swapped && width >= 4 && (reinterpret_cast<unsigned long long>(at) & (width - 1)) == 0;
}

static __device__ unsigned long long read_part(const unsigned char* at, int width, bool swapped)
{
    if (is_word(at, width, swapped))
        return width == 4 ? *reinterpret_cast<const unsigned*>(at) : *reinterpret_cast<const unsigned long long*>(at);
    unsigned long long bits = 0;
    for (int i = 0; i < width; ++i) bits |= (unsigned long long)at[swapped ? width - 1 - i : i] << 8 * i;
    return bits;
}

static __device__ void write_part(unsigned char* at, int width, bool swapped, unsigned long long bits)
{
    if (!is_word(at, width, swapped))
        for (int i = 0; i < width; ++i) at[swapped ? width - 1 - i : i] = bits >> 8 * i;
    else if (width == 4)
        *reinterpret_cast<unsigned*>(at) = bits;
    else
        *reinterpret_cast<unsigned long long*>(at) = bits;
}

// Moves both addresses to the element with this number, counted over the axes from `first` on.
static __device__ __forceinline__ void locate(const Copy& copy, int first, long long number, const unsigned char*& from, unsigned char*& to)
{
    for (int axis = first; axis < copy.dimensions; ++axis) {
        const long long index = number % copy.shape[axis];
        number /= copy.shape[axis];
        from += index * copy.from.strides[axis];
        to += index * copy.to.strides[axis];
    }
}

static __device__ __forceinline__ void copy_elements(const Copy& copy)
{
    const long long threads = 1LL * gridDim.x * blockDim.x;
    for (long long element = 1LL * blockIdx.x * blockDim.x + threadIdx.x; element < copy.elements; element += threads) {
        const unsigned char* from = copy.from.address;
        unsigned char* to = copy.to.address;
        locate(copy, 0, element, from, to);
        for (int part = 0; part < copy.parts; ++part) {
            const unsigned long long bits = read_part(from + part * copy.width, copy.width, copy.from.swapped);
            write_part(to + part * copy.width, copy.width, copy.to.swapped, bits ^ copy.flips[part]);
        }
    }
}

constexpr int LOG_THREADS = 8;
constexpr int TILE_BYTES = 8192;

template <typename Element>
static __device__ __forceinline__ Element flipped(Element bits, const Copy& copy)
{
    return bits ^ Element(copy.flips[0] | (copy.parts == 2 ? copy.flips[1] << 32 : 0));
}

static __device__ __forceinline__ ulonglong2 flipped(ulonglong2 bits, const Copy& copy)
{
    return {bits.x ^ copy.flips[0], bits.y ^ copy.flips[1]};
}

static __device__ __forceinline__ int ceil_log2(long long count)
{
    return 64 - __clzll(count - 1);
}

// A thread's evenly spaced elements of a tile, whose columns run along the first axis.
struct Walk {
    int first_row, first_column, rows_apart, columns_apart;

    // Neighbouring threads take neighbouring rows, of a tile of this height.
    static __device__ __forceinline__ Walk along(int log_height, int log_own)
    {
        const bool is_tall = log_height > LOG_THREADS;
        const int log_lanes = is_tall ? log_height - log_own : log_height, lanes = 1 << log_lanes;
        int thread;  // volatile, or the compiler would keep every element's place in registers from tile to tile
        asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread));
        return {thread & (lanes - 1), thread >> log_lanes, is_tall ? lanes : 0, is_tall ? 0 : 1 << (LOG_THREADS - log_lanes)};
    }

    __device__ __forceinline__ Walk transposed() const { return {first_column, first_row, columns_apart, rows_apart}; }
    __device__ __forceinline__ int row(int i) const { return first_row + i * rows_apart; }
    __device__ __forceinline__ int column(int i) const { return first_column + i * columns_apart; }
    __device__ __forceinline__ long long offset(const Side& side) const { return first_row * side.strides[0] + first_column * side.strides[1]; }
    __device__ __forceinline__ long long step(const Side& side) const { return rows_apart * side.strides[0] + columns_apart * side.strides[1]; }

    // In shared memory, which is padded against bank conflicts.
    __device__ __forceinline__ int place(int i, int log_width) const
    {
        const int dense = (row(i) << log_width) + column(i);
        return dense + (dense >> 5);
    }
};

// Both sides of a tile are powers of two.
template <typename Element>
static __device__ __forceinline__ void copy_tiles(const Copy& copy, Element* staged)
{
    constexpr int LOG_OWN = sizeof(Element) <= 4 ? 3 : sizeof(Element) == 8 ? 2 : 1, OWN = 1 << LOG_OWN, LOG_TILE = LOG_THREADS + LOG_OWN;
    const long long rows = copy.shape[0], columns = copy.dimensions > 1 ? copy.shape[1] : 1;
    const bool transposes = columns > 1 && llabs(copy.from.strides[1]) < llabs(copy.from.strides[0]);
    const int log_height = min(ceil_log2(rows), LOG_TILE - (transposes ? min(ceil_log2(columns), 5) : 0));
    const int log_width = LOG_TILE - log_height, height = 1 << log_height, width = 1 << log_width;
    const long long down = (rows + height - 1) >> log_height, across = (columns + width - 1) >> log_width;
    const long long tiles = copy.elements / (rows * columns) * down * across;

    for (long long tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
        const long long top = tile % down << log_height, left = tile / down % across << log_width;
        const unsigned char* from = copy.from.address + top * copy.from.strides[0] + left * copy.from.strides[1];
        unsigned char* to = copy.to.address + top * copy.to.strides[0] + left * copy.to.strides[1];
        locate(copy, 2, tile / down / across, from, to);
        const int own_rows = min(rows - top, 1LL * height), own_columns = min(columns - left, 1LL * width);

        Element values[OWN];
        Walk at = transposes ? Walk::along(log_width, LOG_OWN).transposed() : Walk::along(log_height, LOG_OWN);
        from += at.offset(copy.from);
        #pragma unroll
        for (int i = 0; i < OWN; ++i, from += at.step(copy.from))
            values[i] = at.row(i) < own_rows && at.column(i) < own_columns ? *reinterpret_cast<const Element*>(from) : Element();
        if (transposes) {
            #pragma unroll
            for (int i = 0; i < OWN; ++i) staged[at.place(i, log_width)] = values[i];
            __syncthreads();
            at = Walk::along(log_height, LOG_OWN);
            #pragma unroll
            for (int i = 0; i < OWN; ++i) values[i] = staged[at.place(i, log_width)];
            __syncthreads();
        }
        to += at.offset(copy.to);
        #pragma unroll
        for (int i = 0; i < OWN; ++i, to += at.step(copy.to))
            if (at.row(i) < own_rows && at.column(i) < own_columns) *reinterpret_cast<Element*>(to) = flipped(values[i], copy);
    }
}

extern "C" __global__ void __launch_bounds__(1 << LOG_THREADS, 4) kerngen_relayout(const Copy copy)
{
    __shared__ ulonglong2 staged[(TILE_BYTES + TILE_BYTES / 32) / sizeof(ulonglong2)];
    const int size = copy.parts * copy.width;
    auto low_bits = reinterpret_cast<long long>(copy.from.address) | reinterpret_cast<long long>(copy.to.address);
    for (int axis = 0; axis < copy.dimensions; ++axis) low_bits |= copy.from.strides[axis] | copy.to.strides[axis];
    const bool is_plain = !copy.from.swapped && !copy.to.swapped && (low_bits & (size - 1)) == 0;
    const bool fills_tiles = copy.shape[0] * max(copy.shape[1], 1LL) >= 512;

    if (!is_plain || !fills_tiles || size == 1) copy_elements(copy);
    else if (size == 2) copy_tiles(copy, reinterpret_cast<unsigned short*>(staged));
    else if (size == 4) copy_tiles(copy, reinterpret_cast<unsigned*>(staged));
    else if (size == 8) copy_tiles(copy, reinterpret_cast<unsigned long long*>(staged));
    else copy_tiles(copy, staged);
}
