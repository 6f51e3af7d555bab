// Takes a type apart, and has the compiler print the parts: kerngen_shown has no members, so naming one is an error.
template <int at, int pointers, int is_const, int count, int size, int align, int is_enum, int known, class Element>
struct kerngen_shown {};

// The compiler may print a type by any of its aliases. So each number and vector has a specialisation with its place in a list.
template <class> constexpr int kerngen_known = 0;

template <class> struct kerngen_first;
template <class Type> struct kerngen_first<void(Type)> { using type = Type; };

// Nothing is known of void, or of a struct that is only declared.
template <class Type, class = void> struct kerngen_layout { static constexpr int size = 1, align = 1; };
template <class Type> struct kerngen_layout<Type, decltype(void(sizeof(Type(*)[1]) + sizeof(Type)))> {
    static constexpr int size = sizeof(Type), align = alignof(Type);
};

template <int at, class Type, int pointers = 0, int is_const = 0, int count = 1>
struct kerngen_facts {
    using element = Type;
    using layout = kerngen_layout<Type>;
    using shown = kerngen_shown<at, pointers, is_const, count, layout::size, layout::align, __is_enum(Type),
                                kerngen_known<Type>, Type>;
};

#define KERNGEN_PART(Whole, pointers, is_const, count, ...)                      \
    template <int at, class Type, int P, int C, int N __VA_ARGS__>               \
    struct kerngen_facts<at, Whole, P, C, N> : kerngen_facts<at, Type, pointers, is_const, count> {};
KERNGEN_PART(Type*, P + 1, 0, N)
KERNGEN_PART(Type* __restrict__, P + 1, 0, N)
KERNGEN_PART(const Type, P, 1, N)
KERNGEN_PART(volatile Type, P, C, N)
KERNGEN_PART(const volatile Type, P, 1, N)
KERNGEN_PART(Type[extent], P, C, N * extent, , decltype(sizeof 0) extent)
KERNGEN_PART(const Type[extent], P, 1, N * extent, , decltype(sizeof 0) extent)
