// Pointers. The checker knows `Ptr` itself. It reads the access, and all address spaces are alike to it.

enum Access { ReadWrite, Read, Immutable }

enum AddressSpace { Device, GroupShared, UserPointer, Generic, Function, Uniform, Global, ThreadLocal }

enum MemoryScope { CrossDevice, Device, Workgroup, Subgroup, Invocation, QueueFamily, ShaderCall }

typealias ImmutablePtr<T, let space : AddressSpace = AddressSpace.Device> = Ptr<T, Access.Immutable>;

typealias LayoutPtr<T, L> = Ptr<T, Access.ReadWrite, AddressSpace.Device, L>;

typealias ConstBufferPointer<T, let alignment : int = 16> = Ptr<T, Access.Read>;

extension<T> Ptr<T, Access.Read>
{
    T get() { return *this; }
}

T loadAligned<let alignment : int, T>(Ptr<T, Access.Read> pointer) { return *pointer; }

[__opaque] [__stores]
void storeAligned<let alignment : int, T>(Ptr<T> pointer, T value) { *pointer = value; }

T loadCoherent<let alignment : int, let scope : MemoryScope, T>(Ptr<T, Access.Read> pointer) { return *pointer; }

[__opaque] [__stores]
void storeCoherent<let alignment : int, let scope : MemoryScope, T>(Ptr<T> pointer, T value) { *pointer = value; }
