/* All kernels, compiled once by each instruction set's file. */
#pragma once

#include "depthwise.h"
#include "map.h"
#include "product.h"
#include "update.h"
#include "widening.h"
#include "windows.h"
#include "winograd.h"

#define LIST_MAP(name, inputs, value) {#name, map_##name, ROWS, 1 + inputs, .written = 1, .cost = 4},
#define LIST_UPDATE(name, slots, alike_, count) \
    {#name, name, FLAT, 3 + slots, .written = ~0u, .coefficients = count, .alike = alike_, .cost = 16}
#define DEPTHWISE_CELLS {{0, 0, 1}, {0, 0, 1}, {3, 3, 1}, {1, 1, 1}}
#define LIST_DEPTHWISE(stride) \
    {"depthwise_" #stride, depthwise_##stride, IMAGES, 4, .written = 1, .cells = DEPTHWISE_CELLS, .cost = 9}, \
    {"depthwise_gradients_" #stride, depthwise_gradients_##stride, IMAGES, 6, .written = 1 | 1 << 2 | 1 << 3, \
     .alike = "02", .cells = DEPTHWISE_CELLS, .cost = 18}
#define LIST_SPREAD(name) {#name, name, IMAGES, 2, .written = 1, .cells = {{0, 0, POINTS}, {0, 0, 1}}, .cost = 4}
#define LIST_COLLECT(name, count) \
    {#name, name, IMAGES, count, .written = 1, .cells = {{0, 0, 1}, {0, 0, POINTS}, {1, 1, 1}}, .cost = 4}
#define LIST_WIDEN(bits) {"widen_" #bits, widen_##bits, WINDOWS, 4, .written = 1, .packing = 32 / bits, .cost = 4}

static const Kernel kernels[] = {
    {"product", product, PRODUCT, 4, .written = 1},
    {"gated_product", product, PRODUCT, 5, .written = 1 | 1 << 3, .alike = "0"},
    LIST_DEPTHWISE(1),
    LIST_DEPTHWISE(2),
    LIST_SPREAD(spread_inputs),
    LIST_SPREAD(spread_outputs),
    LIST_SPREAD(spread_filters),
    LIST_COLLECT(collect_inputs, 2),
    LIST_COLLECT(collect_outputs, 3),
    LIST_COLLECT(collect_filters, 2),
    LIST_WIDEN(4),
    LIST_WIDEN(8),
    LIST_WIDEN(16),
    {"max_pool", max_pool, WINDOWS, 2, .written = 1, .cost = 2},
    {"max_pool_gradient", max_pool_gradient, WINDOWS, 4, .written = 1 | 1 << 3, .cost = 4},
    {"bias_gradient", bias_gradient, WINDOWS, 3, .written = 1 | 1 << 1, .cost = 4},
    LIST_UPDATE(sgd, 0, "0", 3),
    LIST_UPDATE(momentum, 1, "00", 4),
    LIST_UPDATE(adam, 2, "000", 6),
    {"paced_adam", paced_adam, PACED, GRADIENTS + 2, .written = 1 | 1 << BIAS | ~0u << MOMENTS, .coefficients = 6,
     .alike = "112000", .cost = 20},
    FORMULAS(LIST_MAP){0},
};
