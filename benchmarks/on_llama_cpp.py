"""The peer for decoding: llama.cpp's library, found beside the `llama-bench` on the PATH, with the same weights."""

import ctypes
import shutil
import tempfile
from pathlib import Path

import gguf
import numpy as np
from workloads import LLAMA, LLAMA_DECODED, LLAMA_PROMPT, PROMPT, Work, llama_weights

from opreg.tuned.threads import CORES


class _Record(ctypes.Structure):
    """Room for any of the library's large structs, which are only passed from one of its functions to another."""

    _fields_ = (("words", ctypes.c_uint64 * 64),)


def _blocks(values: np.ndarray, kind: str) -> np.ndarray:
    """Whole 256ths in blocks of 32, after a scale of 1/256, which holds them exactly."""
    codes = (values * 256).astype(np.int8).reshape(len(values), -1, 32)
    if kind == "Q4_0":
        codes = (codes[..., :16] + 8) | (codes[..., 16:] + 8) << 4
    scales = np.broadcast_to(np.float16([1 / 256]).view(np.int8), (*codes.shape[:2], 2))
    return np.concatenate([scales, codes], -1).reshape(len(values), -1).view(np.uint8)


def _write(path: Path, kind: str) -> None:
    file, size = gguf.GGUFWriter(path, "llama"), LLAMA["hidden_size"] // LLAMA["num_attention_heads"]
    file.add_tokenizer_model("none")
    file.add_context_length(512)
    file.add_embedding_length(LLAMA["hidden_size"])
    file.add_feed_forward_length(LLAMA["intermediate_size"])
    file.add_vocab_size(LLAMA["vocab_size"])
    file.add_block_count(LLAMA["num_hidden_layers"])
    file.add_head_count(LLAMA["num_attention_heads"])
    file.add_head_count_kv(LLAMA["num_key_value_heads"])
    file.add_layer_norm_rms_eps(LLAMA["rms_norm_eps"])
    file.add_rope_freq_base(LLAMA["rope_theta"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, LLAMA["num_hidden_layers"])
    for name, values in llama_weights().items():
        if "q_proj" in name or "k_proj" in name:  # it rotates neighbours, where Hugging Face rotates a head's halves
            values = values.reshape(-1, 2, size // 2, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        held, dtype = (values, None) if values.ndim == 1 else (_blocks(values, kind), gguf.GGMLQuantizationType[kind])
        file.add_tensor(names.get_name(name, [".weight"]), held, raw_dtype=dtype)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()


def llama(kind: str) -> Work:
    folder = Path(shutil.which("llama-bench")).resolve().parents[1] / "lib"
    library = ctypes.CDLL(str(next(each for each in folder.glob("libllama.*") if each.suffix in (".so", ".dylib"))))

    def call(name: str, result: type | None, *arguments: object) -> object:
        function = getattr(library, name)
        function.restype = result
        return ctypes.c_void_p(function(*arguments)) if result is ctypes.c_void_p else function(*arguments)

    library.silence = ctypes.CFUNCTYPE(None)(lambda: None)
    call("llama_log_set", None, library.silence, None)
    call("ggml_backend_load_all", None)
    with tempfile.TemporaryDirectory() as scratch:
        _write(path := Path(scratch, "model.gguf"), kind)
        options = call("llama_model_default_params", _Record)
        model = call("llama_model_load_from_file", ctypes.c_void_p, bytes(path), options)
    context = call("llama_init_from_model", ctypes.c_void_p, model, call("llama_context_default_params", _Record))
    call("llama_set_n_threads", None, context, CORES, CORES)

    def logits(tokens: list[int]) -> np.ndarray:
        held = (ctypes.c_int32 * len(tokens))(*tokens)
        if call("llama_decode", ctypes.c_int32, context, call("llama_batch_get_one", _Record, held, len(tokens))):
            raise RuntimeError("llama.cpp could not decode")
        found = call("llama_get_logits_ith", ctypes.POINTER(ctypes.c_float), context, -1)
        return np.ctypeslib.as_array(found, (1, 1, LLAMA["vocab_size"]))

    def run() -> np.ndarray:
        call("llama_memory_seq_rm", None, call("llama_get_memory", ctypes.c_void_p, context), 0, LLAMA_PROMPT, -1)
        return [logits([token]) for token in PROMPT[LLAMA_PROMPT:][:LLAMA_DECODED]][-1]

    logits(PROMPT[:LLAMA_PROMPT])
    return Work(run, np.array, LLAMA_DECODED)
