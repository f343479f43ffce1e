import torch
from public import main, report, update
from torch import nn


@report(memory="16GiB", cause="giant_tensor")
def long_recording_in_one_piece(fixed):
    """NVIDIA-NeMo/Speech 5190. A Conformer transcribes a long recording in one call, and its
    attention scores every pair of frames. Cure: transcribe pieces of 35 seconds."""

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.qkv, self.local = nn.Linear(512, 1536), nn.Conv1d(512, 512, 31, 1, 15, groups=512)
            self.feed = nn.Sequential(nn.Linear(512, 2048), nn.SiLU(), nn.Linear(2048, 512))

        def forward(self, frames):
            q, k, v = self.qkv(frames).unflatten(-1, (3, 8, 64)).permute(2, 0, 3, 1, 4)
            frames = frames + ((q @ k.mT / 8).softmax(-1) @ v).transpose(1, 2).flatten(2)
            return frames + self.feed(frames + self.local(frames.mT).mT)

    with torch.device("cuda"):
        subsample = nn.Conv1d(80, 512, 4, stride=4)
        encoder = nn.Sequential(*[Block() for _ in range(17)], nn.Linear(512, 1024)).eval()
    features = torch.randn(1, 80, 12 * 60 * 100, device="cuda")
    with torch.no_grad():
        for piece in features.split(3500 if fixed else features.shape[2], 2):
            encoder(subsample(piece).mT).argmax(-1).cpu()


@report(memory="8GiB", cause="logits", is_only_eased=True)
def transducer_joint(fixed):
    """espnet/espnet 2921, with the cure of 3081. A transducer scores 4,233 characters for every
    pair of a frame and a label in the padded batch. Cure: join one utterance at a time, without
    its padding."""
    with torch.device("cuda"):
        layers = [nn.TransformerEncoderLayer(512, 8, batch_first=True) for _ in range(4)]
        encoder = nn.Sequential(nn.Linear(83, 512), *layers)
        embedding, predictor = nn.Embedding(4233, 512), nn.LSTM(512, 512, batch_first=True)
        joint = nn.Sequential(nn.Tanh(), nn.Linear(512, 4233))
    optimizer = torch.optim.Adam(nn.ModuleList([encoder, embedding, predictor, joint]).parameters())

    def loss(heard, said):
        return -joint(heard[..., None, :] + said[..., None, :, :]).log_softmax(-1)[..., 0].mean()

    for frames, labels in [(471, 20), (403, 16), (342, 14)]:
        heard = encoder(torch.randn(16, frames, 83, device="cuda"))
        said, _ = predictor(embedding(torch.randint(4233, (16, labels), device="cuda")))
        if fixed:
            total = sum(
                loss(heard[i, : frames - 12 * i], said[i, : labels - i // 2]) for i in range(16)
            )
        else:
            total = loss(heard, said)
        total.backward()
        update(optimizer)


@report(memory="11GiB", cause="tensors_do_not_fit", advice="Adafactor")
def adam_state_of_whisper(fixed):
    """jumon/whisper-finetuning 5. Whisper's weights and gradients fit a small card at a batch of
    one, and AdamW's two moments do not fit beside them. Cure: 8-bit Adam."""
    import bitsandbytes
    import transformers

    sizes = {"layers": 24, "attention_heads": 16, "ffn_dim": 4096}
    both = {f"{half}_{key}": size for half in ("encoder", "decoder") for key, size in sizes.items()}
    with torch.device("cuda"):
        model = transformers.WhisperForConditionalGeneration(
            transformers.WhisperConfig(d_model=1024, use_cache=False, **both)
        )
    model.gradient_checkpointing_enable()
    optimizer = (bitsandbytes.optim.AdamW8bit if fixed else torch.optim.AdamW)(model.parameters())
    for _ in range(3):
        features = torch.randn(1, 80, 3000, device="cuda")
        model(features, labels=torch.randint(50_000, (1, 100), device="cuda")).loss.backward()
        update(optimizer)


main(globals())
