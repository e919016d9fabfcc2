// The atomic functions, for just the types that both vendors have. They are real: blocks run on several cores.
#pragma once

namespace shim {

// How many this host thread has made. Its kernel threads take turns, so only a count can show that one was left out.
inline thread_local unsigned long long atomics;

template <typename T, typename Update>
inline T update_atomically(T* address, Update update) {
    atomics++;
    T old, next;
    __atomic_load(address, &old, __ATOMIC_RELAXED);
    do next = update(old);
    while (!__atomic_compare_exchange(address, &old, &next, true, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED));
    return old;
}

}  // namespace shim

#define SHIM_FETCH(name, builtin, T) \
    inline T name(T* address, T value) { return shim::atomics++, builtin(address, value, __ATOMIC_SEQ_CST); }
#define SHIM_UPDATE(name, next, T) \
    inline T name(T* address, T value) { return shim::update_atomically(address, [=](T old) { return next; }); }
#define SHIM_ORDERED(T)                        \
    SHIM_UPDATE(atomicMin, min(old, value), T) \
    SHIM_UPDATE(atomicMax, max(old, value), T)
#define SHIM_INTEGER(T)                                                                                    \
    SHIM_ORDERED(T)                                                                                        \
    SHIM_FETCH(atomicAdd, __atomic_fetch_add, T)                                                           \
    SHIM_FETCH(atomicAnd, __atomic_fetch_and, T)                                                           \
    SHIM_FETCH(atomicOr, __atomic_fetch_or, T)                                                             \
    SHIM_FETCH(atomicXor, __atomic_fetch_xor, T)                                                           \
    SHIM_FETCH(atomicExch, __atomic_exchange_n, T)                                                         \
    inline T atomicCAS(T* address, T expected, T value) {                                                  \
        shim::atomics++;                                                                                   \
        __atomic_compare_exchange_n(address, &expected, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST); \
        return expected;                                                                                   \
    }

SHIM_INTEGER(int)
SHIM_INTEGER(unsigned)
SHIM_INTEGER(unsigned long long)
SHIM_ORDERED(long long)
SHIM_FETCH(atomicSub, __atomic_fetch_sub, int)
SHIM_FETCH(atomicSub, __atomic_fetch_sub, unsigned)
SHIM_UPDATE(atomicAdd, old + value, float)
SHIM_UPDATE(atomicAdd, old + value, double)
SHIM_UPDATE(atomicExch, ((void)old, value), float)
