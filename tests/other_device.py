"""A second torch device, as strict as a GPU, that computes on the CPU. Importing it changes torch for good."""

from types import SimpleNamespace

import torch
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("remote")
# On a real GPU, moving a module keeps its parameters the same objects without this.
torch.__future__.set_swap_module_params_on_conversion(True)

DEVICE = torch.device("remote", 0)
aten = torch.ops.aten
_CROSSING = {aten.copy_.default, aten._to_copy.default, aten.index.Tensor}
state = SimpleNamespace(most_images=None, lacks=None)


class Remote(torch.Tensor):
    """It refuses to meet a CPU tensor, and `numpy` refuses it."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        shell = torch.Tensor._make_wrapper_subclass(
            cls, held.shape, held.stride(), held.storage_offset(), dtype=held.dtype, device=DEVICE
        )
        shell.held = held
        return shell

    def __deepcopy__(self, memo):
        other = self.detach().clone().requires_grad_(self.requires_grad)
        return torch.nn.Parameter(other, self.requires_grad) if isinstance(self, torch.nn.Parameter) else other

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__.partition(".")[0]
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        if function not in _CROSSING and any(each.ndim and not isinstance(each, Remote) for each in tensors):
            raise RuntimeError(f"{name}: expected all tensors to be on the same device")
        if name == state.lacks:
            raise NotImplementedError(f"{name} is not implemented for this device")
        if name.startswith("convolution") and len(args[0]) > (state.most_images or len(args[0])):
            raise torch.OutOfMemoryError("CUDA out of memory")
        leaves = kwargs.get("device") not in (None, DEVICE, torch.device(DEVICE.type))
        if not leaves:
            kwargs.pop("device", None)
        plain_args, plain_kwargs = tree_map_only(Remote, lambda each: each.held, (args, kwargs))
        function = {"convolution_overrideable": aten.convolution.default}.get(name, function)
        if name == "convolution_backward_overrideable":
            function, plain_args = aten.convolution_backward, (*plain_args[:3], [len(args[2])], *plain_args[3:])
        result = function(*plain_args, **plain_kwargs)
        given = {id(getattr(each, "held", each)): each for each in tensors}
        return result if leaves else tree_map_only(torch.Tensor, lambda each: _shell(each, given), result)


def _shell(result, given):
    return given[id(result)] if id(result) in given else Remote(result)


def _maker(function):
    return lambda *args, device=None, **kwargs: Remote(function(*args, **kwargs))


_library = torch.library.Library("aten", "IMPL")
for _name, _overload in (("empty", "memory_format"), ("empty_strided", "default")):
    _function = getattr(getattr(aten, _name), _overload)
    _library.impl(_function, _maker(_function), "PrivateUse1")
