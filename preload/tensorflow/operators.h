/* Which operator a block is for, and which Python frames asked for that operator. */
#pragma once

#include "preload/record.h"

struct placement place_block(struct device *device);
