/* c10::IValue, in which the dispatcher passes arguments and results. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The tags that are the same from PyTorch 2.4 to 2.16. */
enum value_tag {
    VALUE_NONE,
    VALUE_TENSOR,
    VALUE_STORAGE,
    VALUE_REAL,
    VALUE_COMPLEX,
    VALUE_INTEGER,
};

/* One that holds a tensor can be passed as a `const at::Tensor *`. */
struct value {
    union {
        int64_t integer;
        double real;
        void *tensor;
        struct object *object;
    };
    uint32_t tag;
};

/* std::vector<c10::IValue> */
struct values {
    struct value *begin, *end, *capacity;
};

/* c10::intrusive_ptr_target: a list, a string or a complex number. */
struct object {
    const struct {
        void (*destroy)(struct object *), (*destroy_and_free)(struct object *);
    } * methods;
    _Atomic uint32_t references;
    uint32_t weak_references;
    struct values items; /* of a list */
};

static inline void object_release(struct object *object)
{
    if (--object->references == 0)
        object->methods->destroy_and_free(object);
}
