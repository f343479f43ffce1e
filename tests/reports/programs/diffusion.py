import diffusers
import torch
import transformers
from public import main, report, update


def denoiser(dtype=torch.float32, width=320, text=768):
    with torch.device("cuda"):
        return diffusers.UNet2DConditionModel(
            block_out_channels=(width, 2 * width, 4 * width, 4 * width), cross_attention_dim=text
        ).to(dtype)


def text_encoder():
    config = transformers.T5Config(
        d_model=2048, d_ff=5120, num_layers=24, num_heads=32, feed_forward_proj="gated-gelu"
    )
    with torch.device("cuda"):
        return transformers.T5EncoderModel(config).eval().requires_grad_(False)


@torch.no_grad()
def encode(encoder):
    return encoder(torch.randint(32_000, (1, 120), device="cuda")).last_hidden_state


def train(unet, optimizer, prompt, batch):
    for _ in range(3):
        latents = torch.randn(batch, 4, 64, 64, device="cuda")
        guess = unet(latents, 500, prompt.expand(batch, -1, -1)).sample
        torch.nn.functional.mse_loss(guess, torch.randn_like(guess)).backward()
        update(optimizer)


@report(memory="12GiB", cause="no_backward")
def sampling_with_autograd(fixed):
    """williamyang1991/FRESCO 48. A sampling loop of the user's own calls the UNet with autograd
    on, so the latents carry the graph of every step so far. Cure: no_grad."""
    unet, scheduler = denoiser(torch.float16).eval(), diffusers.DDIMScheduler()
    scheduler.set_timesteps(10)
    latents = torch.randn(1, 4, 64, 64, device="cuda", dtype=torch.float16)
    prompts = torch.randn(2, 77, 768, device="cuda", dtype=torch.float16)
    with torch.set_grad_enabled(not fixed):
        for time in scheduler.timesteps:
            plain, prompted = unet(torch.cat([latents] * 2), time, prompts).sample.chunk(2)
            latents = scheduler.step(plain.lerp(prompted, 7.5), time, latents).prev_sample


@report(memory="12GiB", cause="tensors_do_not_fit")
def text_encoder_left_behind(fixed):
    """PixArt-alpha/PixArt-sigma 102. T5 encodes the prompts once, before training, and stays on
    the GPU although it never runs again. Cure: drop the references to it.

    A miss: the verdict gives the need, and HOLDERS the encoder, but no finding names it."""
    encoder = text_encoder()
    prompt = encode(encoder)
    if fixed:
        del encoder
        torch.cuda.empty_cache()
    unet = denoiser(width=128, text=2048)
    train(unet, torch.optim.AdamW(unet.parameters()), prompt, batch=12)


@report(memory="11GiB", cause="stale_model", advice="use the first")
def validation_loads_the_models_again(fixed):
    """huggingface/diffusers 11225 (also 9358). Validation builds a pipeline from scratch, so the
    frozen models that training holds are on the GPU twice. Cure: hand it those."""
    encoder, unet = text_encoder(), denoiser(width=128, text=2048)
    optimizer = torch.optim.AdamW(unet.parameters())

    @torch.no_grad()
    def validate():
        own = encoder if fixed else text_encoder()
        prompt, latents = encode(own), torch.randn(1, 4, 64, 64, device="cuda")
        for time in (900, 500, 100):
            latents = latents - unet(latents, time, prompt).sample

    for _ in range(2):
        for _ in range(3):
            latents = torch.randn(2, 4, 64, 64, device="cuda")
            unet(latents, 500, encode(encoder).expand(2, -1, -1)).sample.square().mean().backward()
            update(optimizer)
        validate()


main(globals())
