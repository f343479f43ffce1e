import collections

import torch
from public import main, report, update
from torch import nn


def pixel_policy():
    layers = [nn.Conv2d(4, 32, 3, padding=1), nn.ReLU(), nn.Conv2d(32, 64, 3, padding=1), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(4), nn.Flatten(), nn.Linear(1024, 6)).cuda()


def frames(count):
    return torch.randn(count, 4, 80, 80, device="cuda")


@report(memory="3GiB", cause="leak", advice="CPU")
def replay_buffer_on_the_gpu(fixed):
    """recursionpharma/gflownet 130. What is pushed into the replay buffer stays on the GPU. Cure:
    detach it and move it to the CPU."""
    policy, replay = pixel_policy(), collections.deque(maxlen=10_000)
    optimizer = torch.optim.Adam(policy.parameters())
    for _ in range(8 if fixed else 200):
        states = frames(200)
        with torch.no_grad():
            scores = policy(states)
        replay.append((states.cpu(), scores.cpu()) if fixed else (states, scores))
        policy(replay[len(replay) // 2][0].cuda()).mean().backward()
        update(optimizer)


@report(memory="2GiB", cause="deferred_backward", advice="backward()")
def graph_of_a_whole_episode(fixed):
    """pytorch/pytorch 5353. REINFORCE keeps each move's log-probability, and so its graph, until
    the episode ends, and episodes get longer. Cure: backward after a bounded number of moves."""
    policy = pixel_policy()
    optimizer = torch.optim.Adam(policy.parameters())
    for moves in (150, 200, 180, 900):
        chosen = []
        for move in range(1, moves + 1):
            chosen.append(policy(frames(1)).log_softmax(1)[0, 0])
            if move == moves or (fixed and move % 200 == 0):
                torch.stack(chosen).sum().backward()
                chosen.clear()
        update(optimizer)


@report(memory="3GiB", cause="leak", advice="no_grad")
def advantages_with_graphs(fixed):
    """ray-project/ray 7238. The value that bootstraps each fragment's advantages is computed with
    gradients on, and stored. Cure: no_grad."""
    critic, stored = pixel_policy(), []
    optimizer = torch.optim.Adam(critic.parameters())
    for _ in range(20):
        for _ in range(4):
            with torch.set_grad_enabled(not fixed):
                stored.append(1 - 0.99 * critic(frames(16))[:, 0])
        critic(frames(64)).square().mean().backward()
        update(optimizer)
        del stored[: len(stored) if fixed else 0]


@report(memory="10GiB", cause="leak")
def logits_of_every_mini_batch(fixed):
    """huggingface/trl 234. PPO's scoring pass keeps each mini-batch's logits beside the few
    log-probabilities that it needs. Cure: keep only those."""
    body = nn.TransformerEncoder(nn.TransformerEncoderLayer(256, 4, batch_first=True), 2)
    model = nn.Sequential(nn.Embedding(50_000, 256), body, nn.Linear(256, 50_000)).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(2):
        responses, kept = torch.randint(50_000, (256, 256), device="cuda"), []
        with torch.no_grad():
            for part in responses.split(8):
                logits = model(part)
                chosen = logits.log_softmax(2).gather(2, part[..., None])
                kept.append((chosen, None if fixed else logits))
        for part in responses.split(8)[:2]:
            model(part).log_softmax(2).gather(2, part[..., None]).mean().backward()
            update(optimizer)


main(globals())
