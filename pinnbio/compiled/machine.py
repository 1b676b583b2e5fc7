"""LLVM's view of this processor, and loading machine code for it."""

import threading
from functools import cache

import llvmlite.binding as llvm

# LLVM's context is shared by the whole process, and llvmlite guards only one call at a time.
LOCK = threading.RLock()


@cache
def processor() -> tuple[str, str]:
    """Return this processor's name and features, to which all machine code here is fitted."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def target_machine(optimisation: int) -> llvm.TargetMachine:
    """Return a code generator with an optimisation level from 0 to 3, set up as Numba sets up its own."""
    name, features = processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    relocation = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(
        cpu=name, features=features, opt=optimisation, reloc=relocation, codemodel="jitdefault", jit=True
    )


class Address(int):
    """Where a function is. It keeps the function's code alive, and so does any struct that it is put in."""

    code: "MachineCode"


class MachineCode:
    """Functions in memory."""

    def __init__(self, assembly: str = "", object_code: bytes = b"", optimisation: int = 2) -> None:
        with LOCK:
            generator = target_machine(optimisation)
            module = llvm.parse_assembly(assembly)
            module.triple = generator.triple
            self._engine = llvm.create_mcjit_compiler(module, generator)
            if object_code:
                self._engine.add_object_file(llvm.ObjectFileRef.from_data(object_code))
            self._engine.finalize_object()

    def address(self, name: str) -> Address:
        with LOCK:
            address = Address(self._engine.get_function_address(name))
        address.code = self
        return address
