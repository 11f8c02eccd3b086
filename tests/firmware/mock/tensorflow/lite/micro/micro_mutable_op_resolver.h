/* TFLite Micro's wheel has no headers. These two declare just what the tests' model calls. */
#pragma once

enum TfLiteStatus { kTfLiteOk, kTfLiteError };
#define TF_LITE_ENSURE_STATUS(call) do { if ((call) != kTfLiteOk) return kTfLiteError; } while (0)

namespace tflite {
inline int Register_CONV_2D_INT8() { return 0; }
inline int Register_FULLY_CONNECTED_INT8() { return 0; }
inline int Register_MAX_POOL_2D_INT8() { return 0; }
inline int Register_SOFTMAX_INT8() { return 0; }

struct MicroOpResolver {
    unsigned room;
    TfLiteStatus Add() { return room-- ? kTfLiteOk : kTfLiteError; }
};

template <unsigned count> struct MicroMutableOpResolver : MicroOpResolver {
    MicroMutableOpResolver() { room = count; }
    TfLiteStatus AddConv2D(int) { return Add(); }
    TfLiteStatus AddFullyConnected(int) { return Add(); }
    TfLiteStatus AddMaxPool2D(int) { return Add(); }
    TfLiteStatus AddSoftmax(int) { return Add(); }
};
}
