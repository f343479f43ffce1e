// Names the fields of the arrays that report/view/page/html_data.c writes.

const page = JSON.parse(document.getElementById("data").textContent);
const { report, names } = page;

/** [bucket, bytes] pairs in the order in which charts stack them, without the empty ones. */
const stacked = (bytesByBucket) =>
  names.stacking.map((i) => [names.buckets[i], bytesByBucket[i]]).filter(([, bytes]) => bytes);

function readPlaces({ texts, places }) {
  const line = ([file, number, name, source, newer]) => ({
    file: texts[file],
    line: number,
    function: texts[name],
    source: texts[source],
    source_is_newer: newer,
  });
  return places.map((fields) => ({ ...line(fields), inner: line(fields.slice(5)) }));
}

function readTimeline({ rows, sources, incidents, end }, places) {
  return {
    end,
    rows: rows.map(([event, micros, step, phase, allocated, reserved, buckets, held, ...lines]) => ({
      event,
      seconds: micros / 1e6,
      step,
      phase: names.phases[phase],
      allocated,
      reserved,
      buckets,
      held,
      theory: lines[0],
      asleep: lines[1],
    })),
    incidents: incidents.map(([event, isGap, amount]) => ({ event, isGap, amount })),
    sourcesOf: ({ held }) =>
      Array.from({ length: held.length / 2 }, (_, i) => {
        const [at, bucket] = sources[held[2 * i]];
        return { at: places[at], bucket: names.buckets[bucket], bytes: held[2 * i + 1] };
      }),
  };
}

function readFlame({ nodes, leaves }, texts) {
  const frames = [null];
  for (const [parent, level, file, line, name] of nodes)
    frames.push({ parent: frames[parent], level, file: texts[file], line, function: texts[name] });
  return leaves.map(([node, bucket, operator, bytes, blocks]) => ({
    frame: frames[node],
    bucket,
    operator: texts[operator],
    bytes,
    blocks,
  }));
}

function readMap(map, texts, places) {
  if (!map) return null;
  const pieces = map.pieces.map(([bytes, count, part, bucket, at, shape, step, heldBytes]) => ({
    bytes,
    count,
    part: names.parts[part],
    bucket: names.buckets[bucket],
    at: places[at],
    shape: texts[shape],
    step,
    heldBytes,
  }));
  let next = 0;
  const segments = map.segments.map(([bytes, stream, expandable, count]) => {
    const segment = { bytes, stream, expandable, pieces: pieces.slice(next, (next += count)) };
    for (const piece of segment.pieces) piece.segment = segment;
    return segment;
  });
  return { ...map, segments, pieces };
}

/** A device's entry in the JSON report, with what its charts draw. */
function readDevice(position) {
  const entry = report.devices[position];
  const charts = page.devices[position];
  const places = readPlaces(charts);
  const maps = Object.entries(charts.maps).map(([name, map]) => [
    name,
    readMap(map, charts.texts, places),
  ]);
  return {
    ...entry,
    findings: report.findings.filter((finding) => finding.device === entry.index),
    timeline: readTimeline(charts.timeline, places),
    flame: readFlame(charts.flame, charts.texts),
    maps: Object.fromEntries(maps),
    text: charts.text.trim(),
    postMortem: charts.postMortem.trim(),
  };
}

const readMembers = () =>
  page.members.map(([name, host, allocated, reserved, steps, ending, isWorst, buckets]) => ({
    name,
    host,
    allocated,
    reserved,
    steps,
    ending,
    isWorst,
    buckets,
  }));
