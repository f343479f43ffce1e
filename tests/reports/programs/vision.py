import torch
import torchvision
from public import main, report, update
from torch import nn


def segmenter(classes):
    with torch.device("cuda"):
        return torchvision.models.segmentation.fcn_resnet50(
            weights_backbone=None, num_classes=classes
        )


@report(memory="6GiB", cause="no_backward")
def validation_builds_graphs(fixed):
    """hszhao/semseg 60. A segmentation network trains, and dies in the validation that follows,
    which calls eval() but leaves autograd on. Cure: no_grad."""
    model = segmenter(21)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)

    def batch():
        images = torch.randn(4, 3, 473, 473, device="cuda")
        return images, torch.randint(21, (4, 473, 473), device="cuda")

    for _ in range(3):
        images, labels = batch()
        nn.functional.cross_entropy(model(images)["out"], labels).backward()
        update(optimizer)
    model.eval()
    for _ in range(4):
        images, labels = batch()
        with torch.set_grad_enabled(not fixed):
            scores = model(images)["out"]
        nn.functional.cross_entropy(scores, labels).item()


@report(memory="8GiB", cause="outlier_batch")
def crowded_image(fixed):
    """facebookresearch/maskrcnn-benchmark 18. Every true box is compared with each of 243,000
    anchors, and one image has hundreds of boxes. Cure: compare 50 boxes at a time."""
    with torch.device("cuda"):
        backbone = nn.Sequential(*list(torchvision.models.resnet50().children())[:-2])
    optimizer = torch.optim.SGD(backbone.parameters(), 0.01, momentum=0.9)
    anchors = torch.rand(242_991, 4, device="cuda")
    for count in [12, 40, 7, 25, 31, 800, 18]:
        features = backbone(torch.randn(1, 3, 800, 1216, device="cuda"))
        boxes = torch.rand(count, 4, device="cuda")
        best = torch.zeros(len(anchors), device="cuda")
        for some in boxes.split(50 if fixed else count):
            best = best.maximum(torchvision.ops.box_iou(some, anchors).amax(0))
        (features.mean() * best.mean()).backward()
        update(optimizer)


@report(memory="12GiB", cause="tensors_do_not_fit", advice="batch")
def all_windows_in_one_batch(fixed):
    """CosmiQ/solaris 361. A satellite scene is cut into overlapping windows, and all of them go
    through the network in one call. Cure: a few windows at a time."""
    model = segmenter(2).eval()
    scene = torch.randn(3, 4096, 4096, device="cuda")
    windows = scene.unfold(1, 512, 256).unfold(2, 512, 256).permute(1, 2, 0, 3, 4).flatten(0, 1)
    with torch.no_grad():
        for some in windows.split(48 if fixed else len(windows)):
            model(some)["out"].cpu()


@report(memory="12GiB", cause="tensors_do_not_fit", advice="16 bits")
def upscaling_a_whole_photo(fixed):
    """JingyunLiang/SwinIR 36. A network of windowed attention enlarges a whole photograph four
    times in one call. Cure: work on tiles of 400 pixels."""

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.qkv = nn.Sequential(nn.LayerNorm(180), nn.Linear(180, 540))
            self.feed = nn.Sequential(nn.Linear(180, 360), nn.GELU(), nn.Linear(360, 180))

        def forward(self, windows):
            q, k, v = self.qkv(windows).unflatten(-1, (3, 6, 30)).permute(2, 0, 3, 1, 4)
            windows = windows + ((q @ k.mT).softmax(-1) @ v).transpose(1, 2).flatten(2)
            return windows + self.feed(windows)

    with torch.device("cuda"):
        stem, blocks = nn.Conv2d(3, 180, 3, padding=1), nn.Sequential(*[Block() for _ in range(6)])
        doubling = [(nn.Upsample(scale_factor=2), nn.Conv2d(64, 64, 3, padding=1)) for _ in (1, 2)]
        enlarge = nn.Sequential(
            nn.Conv2d(180, 64, 1), *doubling[0], *doubling[1], nn.Conv2d(64, 3, 3, padding=1)
        )

    @torch.no_grad()
    def upscale(image):
        height, width = image.shape[2:]
        windows = nn.functional.pixel_unshuffle(stem(image), 8).view(180, 64, -1).permute(2, 1, 0)
        features = blocks(windows).permute(2, 1, 0).reshape(1, -1, height // 8, width // 8)
        return enlarge(nn.functional.pixel_shuffle(features, 8)).cpu()

    side = 400 if fixed else 1600
    for row in torch.rand(1, 3, 1200, 1600, device="cuda").split(side, 2):
        for tile in row.split(side, 3):
            upscale(tile)


main(globals())
