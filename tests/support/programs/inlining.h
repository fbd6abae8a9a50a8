static volatile int sink;

static inline int twice(int value) {
    sink = value;
    return sink + value;
}
