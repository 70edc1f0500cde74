/* The names of C++ and Rust functions, as their source spells them. */
#pragma once

#define DEMANGLED_LIMIT 256

struct demangled {
    char text[DEMANGLED_LIMIT];
};

/* Without parameters, and cut to fit. Any other name is returned as it is. */
const char *demangle(const char *name, struct demangled *buffer);
