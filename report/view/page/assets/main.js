// Puts the page together.

const SECTIONS = [
  planSection,
  findingsSection,
  holderSection,
  cellSection,
  timelineSection,
  theorySection,
  moduleSection,
  flameSection,
  segmentSection,
  whatIfSection,
  sizeClassSection,
  wholeDeviceSection,
  textSection,
];

/** Follows the system's theme until it is pressed. */
function themeButton() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const root = document.documentElement;
  const setDark = (dark) => {
    root.dataset.theme = dark ? "dark" : "light";
    button.textContent = dark ? "Light" : "Dark";
    for (const canvas of document.querySelectorAll("canvas")) canvas.repaint();
  };
  const onclick = () => setDark(root.dataset.theme !== "dark");
  const button = element("button", { id: "theme", title: "Switch the theme", onclick });
  system.addEventListener("change", () => setDark(system.matches));
  setDark(system.matches);
  return button;
}

function showPage() {
  const [navigation, details] = [element("nav.row"), element("div")];
  const showDevice = (position) => {
    const device = readDevice(position);
    fill(details, failureSection(device), peakTiles(device), SECTIONS.map((make) => make(device)));
    const titledSections = [...document.querySelectorAll("section[aria-label]")];
    fill(navigation, titledSections.map((each) => element("a", { href: `#${each.id}` }, each.ariaLabel)));
  };
  const devices = report.devices.map((device, position) => [`GPU ${device.index}`, position]);
  const worst = report.devices.findIndex((device) => device.index === report.job?.worst?.device);
  const first = Math.max(worst, 0);
  document.title = `vramtrace: ${baseName(report.run.path)}`;
  fill(document.querySelector("header"), runHeader(themeButton()), navigation);
  fill(document.querySelector("footer"), runFooter());
  fill(
    document.querySelector("main"),
    page.members && jobSection(),
    devices.length > 1 && hint(choice("GPU", devices, first, showDevice)),
    details,
  );
  if (devices.length) showDevice(first);
  else fill(details, section("empty", "No use of a GPU was recorded."));
}

showPage();
