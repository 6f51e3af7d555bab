// Tests of an existing kernel's parameter types, for any of the compilers and with no standard header.
// A kind is b for bool, i and u for integers, f for floats, and c for a complex number or any other struct.
// The narrow floats are H for float16, B for bfloat16, and 4 and 5 for fp8 with that many bits of exponent.
// Names that are used after the file carry the prefix, which its macros will not.
namespace kerngen_check {

struct Missing {};

// A test that fails makes the compiler name the type that it was about, and some facts that a typedef would hide.
template <bool holds, int levels, int kind, int size, int elements, int align, int is_const, class Type> struct Report {};
template <int levels, int kind, int size, int elements, int align, int is_const, class Type>
struct Report<true, levels, kind, size, elements, align, is_const, Type> { static constexpr bool kerngen_fits = true; };

template <class Type> __device__ Type& kerngen_any();

template <int index, class... Types> struct Pick { using type = Missing; };
template <class First, class... Rest> struct Pick<0, First, Rest...> { using type = First; };
template <int index, class First, class... Rest> struct Pick<index, First, Rest...> : Pick<index - 1, Rest...> {};

template <class> struct kerngen_kernel;
template <class... Types> struct kerngen_kernel<void (*)(Types...)> {
    using kerngen_type = void(Types...);
    static constexpr int kerngen_count = sizeof...(Types);
    template <int index> using kerngen_at = typename Pick<index, Types...>::type;
};
template <class... Types> struct kerngen_kernel<void (*)(Types...) noexcept> : kerngen_kernel<void (*)(Types...)> {};

template <class Type> struct Bare { using type = Type; static constexpr bool is_const = false; };
template <class Type> struct Bare<const Type> : Bare<Type> { static constexpr bool is_const = true; };
template <class Type> struct Bare<volatile Type> : Bare<Type> {};
template <class Type> struct Bare<const volatile Type> : Bare<const Type> {};
template <class Type> struct Bare<Type* __restrict__> : Bare<Type*> {};

template <class Type> struct Element : Bare<Type> {};
template <class Type, decltype(sizeof 0) extent> struct Element<Type[extent]> : Element<Type> {};

// Lines after the file specialise these for the narrow floats that it may use. To name one here would bring its header in.
template <class Type> struct kerngen_narrow { static constexpr char kerngen_kind = 'c'; };
template <class Type> struct kerngen_packed { using kerngen_part = Type; };

template <class Type> struct Kind { static constexpr char is = __is_enum(Type) ? 'e' : __is_class(Type) ? kerngen_narrow<Type>::kerngen_kind : '?'; };
#define KERNGEN_KIND(Type, letter) template <> struct Kind<Type> { static constexpr char is = letter; };
#define KERNGEN_INTEGERS(Type) KERNGEN_KIND(signed Type, 'i') KERNGEN_KIND(unsigned Type, 'u')
KERNGEN_KIND(void, 'v') KERNGEN_KIND(bool, 'b') KERNGEN_KIND(char, 'e') KERNGEN_KIND(float, 'f') KERNGEN_KIND(double, 'f')
KERNGEN_INTEGERS(char) KERNGEN_INTEGERS(short) KERNGEN_INTEGERS(int) KERNGEN_INTEGERS(long) KERNGEN_INTEGERS(long long)

template <char kind> constexpr bool is_narrow = kind == 'H' || kind == 'B' || kind == '4' || kind == '5';

// An enum or a plain char serves as an integer of either sign, and an unsigned integer as a narrow float's bits.
template <class Type, char kind, int size>
struct Number {
    static constexpr char found = Kind<Type>::is;
    static constexpr bool holds = sizeof(Type) == size
        && (found == kind || (found == 'e' && (kind == 'i' || kind == 'u')) || (found == 'u' && is_narrow<kind>));
};

#define KERNGEN_MEMBER(name)                                                                  \
    template <class Type, class Like, class Found = Like>                                     \
    struct Bytes_##name { static constexpr int are = 0; };                                    \
    template <class Type, class Like>                                                         \
    struct Bytes_##name<Type, Like, decltype(Type::name)> { static constexpr int are = sizeof(Like); };
KERNGEN_MEMBER(y) KERNGEN_MEMBER(z) KERNGEN_MEMBER(w)

// The parts of a vector or of cuComplex, which has x, y, z and w of one type and nothing else. Any other type is its own.
template <class Type, class = void> struct Part { using type = typename kerngen_packed<Type>::kerngen_part; };
template <class Type> struct Part<Type, decltype(void(sizeof(Type::x)))> {
    using X = decltype(Type::x);
    static constexpr int bytes = sizeof(X) + Bytes_y<Type, X>::are + Bytes_z<Type, X>::are + Bytes_w<Type, X>::are;
    using type = typename Pick<bytes == sizeof(Type), Missing, X>::type;
};

template <class Type, char kind, int size, int align>
struct Content {
    using Parts = typename Part<Type>::type;
    static constexpr bool holds = alignof(Type) <= align
        && (Number<Parts, kind, size>::holds || (kind == 'c' && Number<Parts, 'f', size / 2>::holds));
};

// Whether all of a struct's members are of one kind: its braces take as many such values as values of any type.
template <char kind, int size> struct Like {
    template <class Type, bool = Report<Content<Type, kind, size, 256>::holds, 0, 0, 0, 0, 0, 0, void>::kerngen_fits>
    __device__ operator Type() const;
};
struct Anything { template <class Type> __device__ operator Type() const; };
template <class Type, class, class... Values> struct Takes { static constexpr bool holds = false; };
template <class Type, class... Values>
struct Takes<Type, decltype(void(Type{Values{}...})), Values...> { static constexpr bool holds = true; };

template <class Type, class Value, bool takes_more, class... Values>
struct Uniform { static constexpr bool holds = sizeof...(Values) > 0 && !Takes<Type, void, Values..., Anything>::holds; };
template <class Type, class Value, class... Values>
struct Uniform<Type, Value, true, Values...>
    : Uniform<Type, Value, (sizeof...(Values) < 64) && Takes<Type, void, Value, Value, Values...>::holds, Value, Values...> {};

// What a pointer may point to. Any struct can be given as bytes, and narrow floats are often loaded as float4 or uint4.
template <class Type, char kind, int size, int align, bool is_struct = Kind<Type>::is == 'c'>
struct Target : Content<Type, kind, size, align> {};
template <char kind, int size, int align> struct Target<void, kind, size, align, false> { static constexpr bool holds = true; };
template <char kind, int size, int align> struct Target<char, kind, size, align, false> { static constexpr bool holds = true; };
template <class Type, char kind, int size, int align>
struct Target<Type, kind, size, align, true> {
    using Parts = typename Part<Type>::type;
    static constexpr bool is_vector = Kind<Parts>::is != 'c';
    static constexpr bool is_raw = is_vector ? is_narrow<kind> && sizeof(Parts) == 4 && sizeof(Type) >= 8 : kind == 'u' && size == 1;
    static constexpr bool is_uniform = Uniform<Type, Like<kind, size>, Takes<Type, void, Like<kind, size>>::holds>::holds;
    static constexpr bool holds = Content<Type, kind, size, align>::holds || (alignof(Type) <= align && (is_raw || (!is_vector && is_uniform)));
};

template <class Type, char kind, int size, int align, bool written> struct Pointer { static constexpr bool holds = false; };
template <class Type, char kind, int size, int align, bool written>
struct Pointer<Type*, kind, size, align, written> {
    static constexpr bool holds =
        !(written && Element<Type>::is_const) && Target<typename Element<Type>::type, kind, size, align>::holds;
};

template <class Type, char kind, int size>
constexpr bool kerngen_scalar = alignof(Type) == size && Content<typename Bare<Type>::type, kind, size, size>::holds && sizeof(Type) == size
    && (kind == 'c') == (Kind<typename Bare<Type>::type>::is == 'c');

template <class Type, char kind, int size, int align, bool written>
constexpr bool kerngen_pointer = Pointer<typename Bare<Type>::type, kind, size, align, written>::holds;

template <class Type, char kind, int size, int bytes, int align>
constexpr bool kerngen_vector = sizeof(Type) == bytes && alignof(Type) == align && Content<typename Bare<Type>::type, kind, size, align>::holds;

template <class Type> struct Pointee { using type = Missing; static constexpr bool exists = false; };
template <class Type> struct Pointee<Type*> { using type = Type; static constexpr bool exists = true; };
template <class Type> using kerngen_pointee = typename Pointee<typename Bare<Type>::type>::type;
template <class Type> constexpr bool kerngen_nullable = Pointee<typename Bare<Type>::type>::exists;

template <class Type, class = void> struct Extent { static constexpr int size = 1, align = 1; };  // of void, or an incomplete type
template <class Type> struct Extent<Type, decltype(void(sizeof(Type)))> { static constexpr int size = sizeof(Type), align = alignof(Type); };
template <class Result, class... Types> struct Extent<Result(Types...)> : Extent<void> {};

template <class Type, class Plain = typename Element<Type>::type> struct Facts {
    using Parts = typename Part<Plain>::type;
    static constexpr int levels = 0, kind = Kind<Parts>::is, size = Extent<Parts>::size, elements = Extent<Plain>::size / size;
    static constexpr int align = Extent<Plain>::align, is_const = Element<Type>::is_const;
};
template <class Type, class Inner> struct Facts<Type, Inner*> : Facts<Inner> { static constexpr int levels = Facts<Inner>::levels + 1; };
template <bool holds, class Type, class Of = Facts<Type>>
using kerngen_found = Report<holds, Of::levels, Of::kind, Of::size, Of::elements, Of::align, Of::is_const, Type>;

template <class Vector, class... Values>
__host__ __device__ constexpr Vector kerngen_make(Values... values) { return Vector{decltype(Vector::x)(values)...}; }

// A default argument, as the host reads it.
template <class Type> struct kerngen_default {
    unsigned size, align;
    alignas(64) Type value;
    __host__ __device__ constexpr kerngen_default(Type given) : size(sizeof(Type)), align(alignof(Type)), value(given) {}
};

__host__ __device__ constexpr bool kerngen_same(const char* a, const char* b) { return *a == *b && (!*a || kerngen_same(a + 1, b + 1)); }

}  // namespace kerngen_check

#define KERNGEN_QUOTED(...) #__VA_ARGS__
#define KERNGEN_EXPANDED(...) KERNGEN_QUOTED(__VA_ARGS__)
