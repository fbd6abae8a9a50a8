// Inlining of every kind that gets its name in another way, and a function that the linker can drop.
#include "inlining.h"

namespace shapes {
struct Square {
    int side;
    int area() const;
};
inline int Square::area() const { return twice(side) * side + sink; }
}  // namespace shapes

namespace {
struct Hidden {
    int grow(int size) { return shapes::Square{size}.area() + sink; }
};
}  // namespace

template <typename Work> inline void repeat(int times, Work work) {
    for (int i = 0; i < times; i++) work(i);
}

__attribute__((cold, noinline)) void complain() { sink = -1; }

#ifdef WITH_DROPPED
#define TEN(work) work work work work work work work work work work
void dropped() { TEN(TEN(TEN(sink = twice(sink);))) }
#endif

int main(int count, char **) {
    repeat(count * 100, [](int i) {
        if (sink == 77) complain(), sink = twice(i);
        sink = Hidden().grow(i);
    });
    return 0;
}
