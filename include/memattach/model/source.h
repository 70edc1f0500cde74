/* What a source file's path says about whose code it is. */
#pragma once

enum source_origin {
    SOURCE_APPLICATION,
    SOURCE_GEM,
    SOURCE_RUBY,  /* the standard library, and methods built into the VM */
    SOURCE_OTHER, /* no file, evaluated text, or a launcher such as /usr/bin/bundle */
};

struct source {
    enum source_origin origin;
    const char *short_path; /* a tail of the path: "rack-3.0.8/lib/rack.rb", "app/models/cart.rb" */
    const char *owner;      /* "rack", "(application)", "(ruby)" or "(other)"; not NUL-terminated */
    int owner_length;
};

/* `directory` is the project's root, or "". The result points into `path`. */
struct source source_of(const char *path, const char *directory);
