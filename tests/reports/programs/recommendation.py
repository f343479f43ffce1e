import torch
from public import main, report, update
from torch import nn


def ids(rows, *shape):
    return torch.randint(rows, shape, device="cuda")


@report(memory="80GiB", cause="giant_tensor", advice="slice")
def all_users_ranked_at_once(fixed):
    """RUCAIBox/RecBole 1866. The top items of every user are asked for in one call, which scores
    users x items. Cure: some users at a time."""
    users, items = (nn.Embedding(rows, 64, device="cuda") for rows in (200_000, 150_000))
    optimizer = torch.optim.Adam([users.weight, items.weight])
    for _ in range(3):
        (users(ids(200_000, 4096)) * items(ids(150_000, 4096))).sum().backward()
        update(optimizer)
    with torch.no_grad():
        for part in torch.arange(200_000, device="cuda").split(10_000 if fixed else 200_000):
            (users(part) @ items.weight.T).topk(10).indices.cpu()


@report(memory="6GiB", cause="no_backward", advice="no_grad")
def evaluation_with_gradients(fixed):
    """meta-recsys/generative-recommenders 387. The evaluation loop builds graphs. Cure: no_grad."""
    layer = nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
    model = nn.Sequential(nn.Embedding(30_000, 256), nn.TransformerEncoder(layer, 6)).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(3):
        model(ids(30_000, 64, 200)).mean().backward()
        update(optimizer)
    model.eval()
    with torch.set_grad_enabled(not fixed):
        for _ in range(3):
            states = model(ids(30_000, 256, 200))
            (states[:, -1] @ model[0].weight.T).topk(10).indices.cpu()


@report(memory="24GiB", cause="giant_tensor", advice="slice")
def distance_to_every_entity(fixed):
    """pykeen/pykeen 1362. TransE trains for many epochs, and dies when it is first evaluated, which
    takes each triple's difference from every entity. Cure: score the entities in slices."""

    class TransE(nn.Module):
        def __init__(self):
            super().__init__()
            self.entities, self.relations = nn.Embedding(60_000, 200), nn.Embedding(50, 200)

        def forward(self, heads, relations, tails):
            moved = self.entities(heads) + self.relations(relations)
            return -(moved - self.entities(tails)).norm(p=1, dim=-1)

    model = TransE().cuda()
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(5):
        model(ids(60_000, 8192), ids(50, 8192), ids(60_000, 8192)).mean().backward()
        update(optimizer)
    with torch.no_grad():
        heads, relations = ids(60_000, 1024, 1), ids(50, 1024, 1)
        for tails in torch.arange(60_000, device="cuda").split(2000 if fixed else 60_000):
            model(heads, relations, tails[None]).cpu()


main(globals())
