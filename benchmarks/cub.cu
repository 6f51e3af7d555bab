// The peer for scans and histograms. With no workspace, a call only says how much it needs.
#include <cub/device/device_histogram.cuh>
#include <cub/device/device_scan.cuh>

#define SCAN(name, T)                                                                              \
    extern "C" int scan_##name(void* workspace, size_t* bytes, const T* x, T* y, int n)            \
    {                                                                                              \
        return cub::DeviceScan::InclusiveSum(workspace, *bytes, x, y, n);                          \
    }

#define HISTOGRAM(name, T, Level)                                                                  \
    extern "C" int histogram_##name(void* workspace, size_t* bytes, const T* x, unsigned* counts,  \
                                    int n, int bins, int top)                                      \
    {                                                                                              \
        return cub::DeviceHistogram::HistogramEven(workspace, *bytes, x, counts, bins + 1,         \
                                                   Level(0), Level(top), n);                       \
    }

SCAN(float32, float)
SCAN(float64, double)
SCAN(int32, int)
HISTOGRAM(uint8, unsigned char, int)
HISTOGRAM(int32, int, int)
HISTOGRAM(float32, float, float)
