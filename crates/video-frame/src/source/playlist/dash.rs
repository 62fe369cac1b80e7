//! Translating a DASH manifest into HLS playlists with the same segments.
//!
//! FFmpeg's own DASH demuxer is not used, because it fetches segments by itself and skips those
//! that fail.

use std::ops::Range;

use roxmltree::{Document, Node};

use super::{MAX_PLAYLIST_BYTES, Names, Part};
use crate::error::Fault;
use crate::source::url::resolve;

/// A limit is needed, because a template can describe any number of segments in a few bytes.
const MAX_SEGMENTS: usize = 1 << 20;

/// Returns a master playlist with a variant for each representation, those of video first.
pub(super) fn to_hls(text: &str, base: &str, names: &mut Names) -> Result<String, Fault> {
    let document = Document::parse(text).map_err(|_| malformed("XML"))?;
    let root = document.root_element();
    if root.attribute("type") == Some("dynamic") {
        return Err(Fault::content("the manifest is that of a live stream"));
    }
    let [period] = Vec::from_iter(children(root, "Period"))[..] else {
        return Err(Fault::content("only a manifest with one period can be read"));
    };
    let time = |node: Node<'_, '_>, name| node.attribute(name).and_then(parse_duration);
    let start = time(period, "start").unwrap_or(0.0);
    let seconds =
        time(period, "duration").or(time(root, "mediaPresentationDuration").map(|end| end - start));

    let (mut master, mut room) = (String::from("#EXTM3U\n"), MAX_PLAYLIST_BYTES as usize);
    for kind in ["video", "audio"] {
        let all = children(period, "AdaptationSet").flat_map(|set| children(set, "Representation"));
        for node in all.filter(|&node| has_kind(node, kind)) {
            let representation = Representation { node, base: base_url(node, base), seconds };
            let playlist = representation.playlist(names, &mut room)?;
            let bandwidth = number(node.attribute("bandwidth"))?.unwrap_or(0);
            let name = names.add(Part::Text(playlist));
            master += &format!("#EXT-X-STREAM-INF:BANDWIDTH={bandwidth}\n{name}\n");
        }
    }
    names.has_fragments = true;
    Ok(master)
}

struct Representation<'a> {
    node: Node<'a, 'a>,
    base: String,
    /// The duration of the period.
    seconds: Option<f64>,
}

impl<'a> Representation<'a> {
    /// Builds the media playlist. `room` is the remaining budget, in bytes, for the URLs of
    /// segments.
    fn playlist(&self, names: &mut Names, room: &mut usize) -> Result<String, Fault> {
        let mut text = String::from("#EXTM3U\n#EXT-X-TARGETDURATION:1\n");
        let initialization = match self.setting("initialization") {
            Some(template) => Some(Part::Segment(self.expand(template, 0, 0)?, None)),
            None => (self.element("Initialization"))
                .map(|node| self.part(node, "sourceURL", "range"))
                .transpose()?,
        };
        // Without a template or a list, the base URL is one file with all the segments.
        let (template, list) = (self.setting("media"), self.element("SegmentURL"));
        let is_one_file = template.is_none() && list.is_none();
        let has_own_url = |part: &Part| !matches!(part, Part::Segment(url, _) if *url == self.base);
        if let Some(part) = initialization.filter(|part| !is_one_file || has_own_url(part)) {
            text += &format!("#EXT-X-MAP:URI=\"{}\"\n", names.add(part));
        }
        let mut add = |part: Part, seconds: f64| {
            let len = if let Part::Segment(url, _) = &part { url.len() } else { 0 };
            *room = room.checked_sub(len).ok_or_else(too_many_segments)?;
            text += &format!("#EXTINF:{seconds:.6},\n{}\n", names.add(part));
            Ok::<(), Fault>(())
        };
        let timescale = number(self.setting("timescale"))?.unwrap_or(1).max(1) as f64;
        if let Some(template) = template {
            let first = number(self.setting("startNumber"))?.unwrap_or(1);
            for (at, ticks) in (0..).zip(self.timeline(timescale)?) {
                let url = self.expand(template, first.saturating_add(at), ticks.start)?;
                add(Part::Segment(url, None), (ticks.end - ticks.start) as f64 / timescale)?;
            }
        } else if let Some(list) = list.and_then(|first| first.parent()) {
            // The list already names every segment, and the durations only guide seeks, so a bad
            // timeline is ignored.
            let timeline = self.timeline(timescale).unwrap_or_default();
            for (at, node) in children(list, "SegmentURL").enumerate() {
                let ticks = timeline.get(at).map_or(0, |ticks| ticks.end - ticks.start);
                add(self.part(node, "media", "mediaRange")?, ticks as f64 / timescale)?;
            }
        } else {
            add(Part::Segment(self.base.clone(), None), self.seconds.unwrap_or(0.0))?;
        }
        Ok(text + "#EXT-X-ENDLIST\n")
    }

    /// The time that each segment covers, in ticks.
    fn timeline(&self, timescale: f64) -> Result<Vec<Range<u64>>, Fault> {
        let offset = number(self.setting("presentationTimeOffset"))?.unwrap_or(0);
        let period_end =
            self.seconds.map(|seconds| offset.saturating_add((seconds * timescale).round() as u64));
        let mut segments: Vec<Range<u64>> = Vec::new();
        // Adds `count` segments, or else as many as start before `end`.
        let mut add =
            |start: Option<u64>, len: Option<u64>, count: Option<u64>, end: Option<u64>| {
                let start = start.or(segments.last().map(|last| last.end)).unwrap_or(0);
                let len =
                    len.filter(|&len| len > 0).ok_or_else(|| malformed("segment duration"))?;
                let count = count.or(end.map(|end| end.saturating_sub(start).div_ceil(len)));
                let count = count.ok_or_else(|| malformed("period duration"))?;
                if count > (MAX_SEGMENTS - segments.len()) as u64 {
                    return Err(too_many_segments());
                }
                let time = |at: u64| start.saturating_add(at.saturating_mul(len));
                segments.extend((0..count).map(|at| time(at)..time(at + 1)));
                Ok(())
            };
        let Some(timeline) = self.element("SegmentTimeline") else {
            let first = number(self.setting("startNumber"))?.unwrap_or(1);
            let last = number(self.setting("endNumber"))?;
            let count = last.map(|last| last.saturating_add(1).saturating_sub(first));
            add(Some(offset), number(self.setting("duration"))?, count, period_end)?;
            return Ok(segments);
        };
        for run in children(timeline, "S") {
            // A negative number of repeats means until the next run, or the end of the period.
            let count = match run.attribute("r") {
                Some(repeats) if repeats.starts_with('-') => None,
                repeats => Some(number(repeats)?.unwrap_or(0).saturating_add(1)),
            };
            let next = number(run.next_sibling_element().and_then(|next| next.attribute("t")))?;
            add(
                number(run.attribute("t"))?,
                number(run.attribute("d"))?,
                count,
                next.or(period_end),
            )?;
        }
        Ok(segments)
    }

    /// The elements that describe the segments, nearest first: each inherits from those after it.
    fn descriptions(&self) -> impl Iterator<Item = Node<'a, 'a>> {
        let kinds = ["SegmentTemplate", "SegmentList", "SegmentBase"];
        self.node
            .ancestors()
            .flat_map(move |level| kinds.into_iter().flat_map(move |kind| children(level, kind)))
    }

    fn setting(&self, name: &str) -> Option<&'a str> {
        self.descriptions().find_map(|description| description.attribute(name))
    }

    fn element(&self, name: &'static str) -> Option<Node<'a, 'a>> {
        self.descriptions().find_map(|description| children(description, name).next())
    }

    /// The part whose URL and byte range (`first-last`) are in the attributes `url` and `range` of
    /// `node`.
    fn part(&self, node: Node<'_, '_>, url: &str, range: &str) -> Result<Part, Fault> {
        let parse = |text: &str| {
            let (first, last) = text.split_once('-')?;
            let range = first.parse().ok()?..last.parse::<u64>().ok()?.checked_add(1)?;
            (!range.is_empty()).then_some(range)
        };
        let range =
            node.attribute(range).map(|text| parse(text).ok_or_else(|| malformed("byte range")));
        Ok(Part::Segment(
            resolve(&self.base, node.attribute(url).unwrap_or("")),
            range.transpose()?,
        ))
    }

    /// Fills in a template such as `$RepresentationID$/$Number%05d$.m4s`.
    fn expand(&self, template: &str, segment: u64, time: u64) -> Result<String, Fault> {
        let mut url = String::new();
        for (at, piece) in template.split('$').enumerate() {
            if at % 2 == 0 {
                url += piece;
                continue;
            }
            let (name, format) = piece.split_once('%').unwrap_or((piece, "0d"));
            let width = format.strip_suffix('d').and_then(|width| width.parse::<u8>().ok());
            let width = usize::from(width.ok_or_else(|| malformed("template"))?);
            url += &match name {
                "" => "$".into(),
                "RepresentationID" => self.node.attribute("id").unwrap_or("").into(),
                "Bandwidth" => {
                    format!("{:0>width$}", self.node.attribute("bandwidth").unwrap_or(""))
                }
                "Number" => format!("{segment:0width$}"),
                "Time" => format!("{time:0width$}"),
                _ => return Err(malformed("template")),
            };
        }
        Ok(resolve(&self.base, &url))
    }
}

fn children<'a>(node: Node<'a, 'a>, name: &'static str) -> impl Iterator<Item = Node<'a, 'a>> {
    node.children().filter(move |child| child.tag_name().name() == name)
}

fn has_kind(representation: Node<'_, '_>, kind: &str) -> bool {
    let levels = representation.ancestors();
    let mut types =
        levels.flat_map(|level| [level.attribute("contentType"), level.attribute("mimeType")]);
    types.any(|name| name.is_some_and(|name| name.starts_with(kind)))
}

/// Each level of the manifest may have a `BaseURL`, which is relative to that of the level above.
fn base_url(node: Node<'_, '_>, manifest_url: &str) -> String {
    let bases = node.ancestors().filter_map(|level| children(level, "BaseURL").next()?.text());
    Vec::from_iter(bases)
        .iter()
        .rfold(manifest_url.into(), |outer, inner| resolve(&outer, inner.trim()))
}

fn number(text: Option<&str>) -> Result<Option<u64>, Fault> {
    text.map(|text| text.trim().parse().map_err(|_| malformed("number"))).transpose()
}

/// The seconds in an ISO 8601 duration such as `PT1H2M3.5S`. Years and months must be zero.
fn parse_duration(text: &str) -> Option<f64> {
    let text = text.trim().strip_prefix('P')?;
    let (mut date, mut time) = text.split_once('T').unwrap_or((text, ""));
    let take = |text: &mut &str, unit| match text.split_once(unit) {
        Some((amount, rest)) => {
            *text = rest;
            amount.parse::<f64>().ok()
        }
        None => Some(0.0),
    };
    let [years, months, days] = ['Y', 'M', 'D'].map(|unit| take(&mut date, unit));
    let [hours, minutes, seconds] = ['H', 'M', 'S'].map(|unit| take(&mut time, unit));
    let total = ((days? * 24.0 + hours?) * 60.0 + minutes?) * 60.0 + seconds?;
    (years? == 0.0 && months? == 0.0 && date.is_empty() && time.is_empty()).then_some(total)
}

fn malformed(what: &str) -> Fault {
    Fault::content(format!("the manifest's {what} is missing or malformed"))
}

fn too_many_segments() -> Fault {
    Fault::content("the manifest has too many segments")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn segment_urls(template: &str) -> Result<Vec<String>, Fault> {
        let manifest = format!(
            "<MPD mediaPresentationDuration='P0Y0M0DT0H1M0.5S'><BaseURL>a/</BaseURL><Period>\
             <AdaptationSet mimeType='video/mp4'>{template}\
             <Representation id='v' bandwidth='7'><BaseURL>b/</BaseURL></Representation>\
             </AdaptationSet></Period></MPD>"
        );
        let mut names = Names::default();
        to_hls(&manifest, "http://host/list.mpd", &mut names)?;
        let name = |part| match part {
            Part::Segment(url, _) => url.strip_prefix("http://host/a/b/").map(str::to_owned),
            _ => None,
        };
        Ok(names.parts.into_iter().filter_map(name).collect())
    }

    #[test]
    fn a_template_covers_the_period() {
        let by_number = "<SegmentTemplate media='$RepresentationID$$$$Number%02d$' duration='300' \
                         timescale='10' startNumber='9' initialization='$Bandwidth$'/>";
        assert_eq!(segment_urls(by_number).unwrap(), ["7", "v$09", "v$10", "v$11"]);
        let by_time = "<SegmentTemplate media='$Time$'><SegmentTimeline><S d='5' r='1'/>\
                       <S d='10' r='-1'/><S t='30' d='20' r='-1'/></SegmentTimeline></SegmentTemplate>";
        assert_eq!(segment_urls(by_time).unwrap(), ["0", "5", "10", "20", "30", "50"]);
        let endless = "<SegmentTemplate media='$Number$' duration='1' timescale='99999999999'/>";
        assert!(segment_urls(endless).unwrap_err().to_string().contains("too many segments"));
    }
}
