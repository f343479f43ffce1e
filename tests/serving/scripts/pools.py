"""A MemPool that maps its own pages, and can drop them behind PyTorch's back, as vLLM's does."""

import ctypes

import torch
from cuda.bindings import driver

TAKE = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_void_p)
GIVE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_void_p)


class SleepingPool:
    def __init__(self):
        torch.zeros(1, device="cuda")
        self.properties = driver.CUmemAllocationProp()
        self.properties.type = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        self.properties.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        self.sizes, self.handles = {}, {}
        self.callbacks = TAKE(self.take), GIVE(self.give)
        addresses = [ctypes.cast(each, ctypes.c_void_p).value for each in self.callbacks]
        self.allocator = torch._C._cuda_customAllocator(*addresses)
        self.pool = torch.cuda.MemPool(self.allocator)

    def use(self):
        return torch.cuda.use_mem_pool(self.pool)

    def map(self, address):
        status, handle = driver.cuMemCreate(self.sizes[address], self.properties, 0)
        if status:
            raise MemoryError(status)
        driver.cuMemMap(address, self.sizes[address], 0, handle, 0)
        self.handles[address] = handle

    def unmap(self, address):
        if address in self.handles:
            driver.cuMemUnmap(address, self.sizes[address])
            driver.cuMemRelease(self.handles.pop(address))

    def take(self, size, device, stream):
        address = int(driver.cuMemAddressReserve(size, 0, 0, 0)[1])
        self.sizes[address] = size
        self.map(address)
        return address

    def give(self, address, size, device, stream):
        self.unmap(address)
        del self.sizes[address]

    def sleep(self):
        for address in self.sizes:
            self.unmap(address)

    def wake(self):
        for address in self.sizes:
            self.map(address)
