// Copies an array to another layout: any strides, either byte order, and with signs flipped.
// An element is one or two parts of `width` bytes. transfer.py packs the argument.
//
// The target runs fastest along the first axis, and the source along the first or the second.
// In the second case, elements move in tiles over those axes, so that reads and writes are both coalesced.
// Otherwise, or if the tiles would be mostly empty, they move in the target's order.
// That needs 32-bit offsets, so an array that spans 2^31 elements moves in tiles if it can fill them.
// All else, and elements that are misaligned or byte-swapped, move one part at a time.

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

static __device__ __forceinline__ void copy_parts(const Copy& copy)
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
constexpr int TILE_BYTES = 16384;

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

// An axis with strides in elements. It divides numbers under 2^31 by its extent, with a multiplication.
struct Axis {
    unsigned extent, multiplier, shift;
    int from, to;

    __device__ __forceinline__ unsigned divide(unsigned number) const { return (__umulhi(number, multiplier) + number) >> shift; }
};

// The number of elements, and their offsets on both sides, must be under 2^31.
template <typename Element>
static __device__ __forceinline__ void copy_in_order(const Copy& copy, Axis* axes)
{
    constexpr int OWN = sizeof(Element) <= 4 ? 8 : 4, SIZE = sizeof(Element);
    const int last = max(int(copy.dimensions) - 1, 0);
    if (const int at = threadIdx.x; at <= last) {
        Axis& axis = axes[at];
        axis.extent = max(copy.shape[at], 1LL);
        axis.shift = ceil_log2(axis.extent);
        axis.multiplier = (((1ULL << axis.shift) - axis.extent) << 32) / axis.extent + 1;
        axis.from = copy.from.strides[at] / SIZE;
        axis.to = copy.to.strides[at] / SIZE;
    }
    __syncthreads();

    // A block takes consecutive elements, so that the caches still hold a sector when its other elements are read.
    const unsigned elements = copy.elements, threads = 1 << LOG_THREADS;
    for (unsigned first = blockIdx.x * OWN * threads + threadIdx.x; first < elements; first += gridDim.x * OWN * threads) {
        unsigned numbers[OWN], from[OWN] = {}, to[OWN] = {};
        #pragma unroll
        for (int i = 0; i < OWN; ++i) numbers[i] = min(first + i * threads, elements - 1);
        #pragma unroll 1
        for (int at = 0; at < last; ++at) {
            const Axis axis = axes[at];
            #pragma unroll
            for (int i = 0; i < OWN; ++i) {
                const unsigned rest = axis.divide(numbers[i]), index = numbers[i] - rest * axis.extent;
                from[i] += index * axis.from;
                to[i] += index * axis.to;
                numbers[i] = rest;
            }
        }
        const Axis axis = axes[last];
        Element values[OWN];
        #pragma unroll
        for (int i = 0; i < OWN; ++i)
            if (first + i * threads < elements) values[i] = reinterpret_cast<const Element*>(copy.from.address)[int(from[i] + numbers[i] * axis.from)];
        #pragma unroll
        for (int i = 0; i < OWN; ++i)
            if (first + i * threads < elements) reinterpret_cast<Element*>(copy.to.address)[int(to[i] + numbers[i] * axis.to)] = flipped(values[i], copy);
    }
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
    constexpr int LOG_OWN = sizeof(Element) <= 4 ? 4 : sizeof(Element) == 8 ? 3 : 2, OWN = 1 << LOG_OWN, LOG_TILE = LOG_THREADS + LOG_OWN;
    const long long rows = copy.shape[0], columns = copy.shape[1];
    const int log_height = min(ceil_log2(rows), LOG_TILE - min(ceil_log2(columns), sizeof(Element) <= 4 ? 6 : 5));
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
        Walk at = Walk::along(log_width, LOG_OWN).transposed();
        from += at.offset(copy.from);
        #pragma unroll
        for (int i = 0; i < OWN; ++i, from += at.step(copy.from))
            values[i] = at.row(i) < own_rows && at.column(i) < own_columns ? *reinterpret_cast<const Element*>(from) : Element();
        #pragma unroll
        for (int i = 0; i < OWN; ++i) staged[at.place(i, log_width)] = values[i];
        __syncthreads();
        at = Walk::along(log_height, LOG_OWN);
        #pragma unroll
        for (int i = 0; i < OWN; ++i) values[i] = staged[at.place(i, log_width)];
        __syncthreads();
        to += at.offset(copy.to);
        #pragma unroll
        for (int i = 0; i < OWN; ++i, to += at.step(copy.to))
            if (at.row(i) < own_rows && at.column(i) < own_columns) *reinterpret_cast<Element*>(to) = flipped(values[i], copy);
    }
}

template <typename Element>
static __device__ __forceinline__ void copy_elements(const Copy& copy, bool in_tiles, void* shared)
{
    if (in_tiles) copy_tiles(copy, static_cast<Element*>(shared));
    else copy_in_order<Element>(copy, static_cast<Axis*>(shared));
}

extern "C" __global__ void __launch_bounds__(1 << LOG_THREADS, 4) kerngen_relayout(const Copy copy)
{
    __shared__ ulonglong2 shared[(TILE_BYTES + TILE_BYTES / 32) / sizeof(ulonglong2)];
    const int size = copy.parts * copy.width;
    long long low_bits = reinterpret_cast<long long>(copy.from.address) | reinterpret_cast<long long>(copy.to.address), reach = 0;
    for (int axis = 0; axis < copy.dimensions; ++axis) {
        low_bits |= copy.from.strides[axis] | copy.to.strides[axis];
        reach += (copy.shape[axis] - 1) * max(llabs(copy.from.strides[axis]), llabs(copy.to.strides[axis]));
    }
    const bool is_plain = !copy.from.swapped && !copy.to.swapped && (low_bits & (size - 1)) == 0;
    const bool is_huge = copy.elements >= 1LL << 31 || reach >= (1LL << 31) * size;
    const bool transposes = llabs(copy.from.strides[1]) < llabs(copy.from.strides[0]) && min(copy.shape[0], copy.shape[1]) > 4;
    const bool in_tiles = copy.shape[0] * copy.shape[1] * max(size, 4) >= TILE_BYTES / 2 && (transposes || is_huge);

    if (!is_plain || (is_huge && !in_tiles)) copy_parts(copy);
    else if (size == 1) copy_elements<unsigned char>(copy, in_tiles, shared);
    else if (size == 2) copy_elements<unsigned short>(copy, in_tiles, shared);
    else if (size == 4) copy_elements<unsigned>(copy, in_tiles, shared);
    else if (size == 8) copy_elements<unsigned long long>(copy, in_tiles, shared);
    else copy_elements<ulonglong2>(copy, in_tiles, shared);
}
