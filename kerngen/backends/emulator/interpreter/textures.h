// Texture fetches. A texture object is its number in the launch's table, from 1 on, or 0 for an empty array.
#pragma once

#include "addresses.h"
#include "floats.h"

struct Texel {
    u32 channels[4];
};

static Texel texel_at(Step& step, int lane, const Texture& texture, s64 x, s64 y)
{
    Texel texel = {};
    const u32 bytes = texture.channel_bytes, size = texture.channels * bytes;
    const char* const at = locate(step, lane, texture.base + y * texture.pitch + x * size, size, 0, 1).at;
    for (u32 channel = 0; channel < texture.channels; ++channel) {
        u32& value = texel.channels[channel];
        memcpy(&value, at + channel * bytes, bytes);
        if (texture.is_signed) value = s32(value << (32 - 8 * bytes)) >> (32 - 8 * bytes);
        if (texture.is_float && bytes == 2) value = bits_as<u32>(widen(HALF, value));
        if (texture.is_scaled) value = bits_as<u32>(most(s32(value) / f32((1 << (8 * bytes - texture.is_signed)) - 1), -1.f));
    }
    return texel;
}

// The texel that stands for this index, or -1 for the border. Only normalised coordinates wrap or mirror.
static inline s64 fold(const Texture& texture, s64 index, s64 extent)
{
    if (texture.addressing == BORDER) return index >= 0 && index < extent ? index : -1;
    if (texture.addressing == CLAMP || !texture.is_normalized) return least(most<s64>(index, 0), extent - 1);
    const s64 period = texture.addressing == WRAP ? extent : 2 * extent, within = (index % period + period) % period;
    return within < extent ? within : period - 1 - within;
}

// The GPU keeps 8 bits of a coordinate's fraction.
static Texel sample(Step& step, int lane, const Texture& texture, f64 x, f64 y, bool filters)
{
    const auto position = [&](f64 coordinate, u64 extent) {
        const f64 scaled = least(most(coordinate == coordinate ? coordinate : 0, -0x1p31), 0x1p31) * (texture.is_normalized ? extent : 1);
        return filters ? floor((scaled - 0.5) * 256 + 0.5) / 256 : scaled;
    };
    const auto fetch = [&](s64 column, s64 row) {
        column = fold(texture, column, texture.width), row = fold(texture, row, texture.height);
        return column < 0 || row < 0 ? Texel{} : texel_at(step, lane, texture, column, row);
    };
    x = position(x, texture.width), y = position(y, texture.height);
    if (!filters) return fetch(floor(x), floor(y));

    f64 sums[4] = {};
    const f64 across = x - floor(x), down = y - floor(y), far = floor(across * down * 256 + 0.5) / 256;
    const f64 weights[4] = {1 - across - down + far, across - far, down - far, far};
    for (int corner = 0; corner < 4; ++corner) {
        const Texel texel = weights[corner] ? fetch(floor(x) + corner % 2, floor(y) + corner / 2) : Texel{};
        for (int channel = 0; channel < 4; ++channel) sums[channel] += weights[corner] * bits_as<f32>(texel.channels[channel]);
    }
    Texel blended;
    for (int channel = 0; channel < 4; ++channel) blended.channels[channel] = bits_as<u32>(f32(sums[channel]));
    return blended;
}

// The sources are the object and two coordinates. The mode is their number, plus 4 if they are floats.
OPERATION(texture)
{
    const Request& request = step.launch.request;
    const u32 dimensions = step.instruction->mode % 4, are_floats = step.instruction->mode / 4;
    Plane results[4];
    EACH_LANE(lane, step.mask) {
        const u64 object = step.wide_source(0, lane);
        const Texture texture = object && object <= request.texture_count ? request.textures[object - 1] : Texture{};
        const u32 has = object > request.texture_count ? 0 : texture.height ? 2 : 1;
        if (object && (has != dimensions || (has == 1 && are_floats))) throw Fault{BAD_TEXTURE, step.party(lane, object), {}, has, dimensions};
        if (!object && is_checked(step)) refuse(OUTSIDE, step, lane, 0, 4, 0);

        const auto coordinate = [&](int number) {
            const u32 bits = step.source(2 + number)[lane];
            return are_floats ? f64(bits_as<f32>(bits)) : f64(s32(bits));
        };
        // Past the end of a 1-D texture the GPU gives zeros, and a checked run gives a fault.
        Texel texel = {};
        if (texture.height) texel = sample(step, lane, texture, coordinate(0), coordinate(1), texture.is_linear && are_floats);
        else if (is_checked(step) || step.source(2)[lane] < texture.width) texel = texel_at(step, lane, texture, coordinate(0), 0);
        for (int channel = 0; channel < 4; ++channel) results[channel][lane] = texel.channels[channel];
    }
    for (int channel = 0; channel < 4; ++channel) step.put(channel, results[channel]);
}
