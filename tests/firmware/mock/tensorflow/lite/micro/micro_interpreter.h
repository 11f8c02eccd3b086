#pragma once
#include <stddef.h>
#include <stdint.h>

#include "micro_mutable_op_resolver.h"

struct TfLiteTensor {
    union { void *data; } data;
};

namespace tflite {
struct Model;
inline const Model *GetModel(const void *bytes) { return static_cast<const Model *>(bytes); }

/* Its output is its input. */
struct MicroInterpreter {
    TfLiteTensor tensor;
    bool fine;
    MicroInterpreter(const Model *model, const MicroOpResolver &resolver, uint8_t *arena, size_t)
        : tensor{{arena}}, fine(!resolver.room && (uintptr_t(model) | uintptr_t(arena)) % 16 == 0) {}
    TfLiteStatus AllocateTensors() { return fine ? kTfLiteOk : kTfLiteError; }
    TfLiteStatus Invoke() { return kTfLiteOk; }
    TfLiteTensor *input(size_t) { return &tensor; }
    TfLiteTensor *output(size_t) { return &tensor; }
};
}
