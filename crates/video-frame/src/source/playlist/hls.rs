//! Replacing the URLs and byte ranges of an HLS playlist (RFC 8216) by generated names.

use std::ops::Range;

use super::{Names, Part};
use crate::error::Fault;
use crate::source::url::resolve;

/// Returns `text` with its URLs replaced by names, which are added to `names`. `base` is the
/// playlist's own URL.
pub(super) fn rewrite(text: &str, base: &str, names: &mut Names) -> Result<String, Fault> {
    if !text.starts_with("#EXTM3U") {
        return Err(Fault::content("one of its variants is not a playlist"));
    }
    let mut rewritten = String::new();
    let (mut is_variant, mut has_duration, mut range) = (false, false, None);
    let (mut has_variants, mut has_end, mut next_byte) = (false, false, 0);
    for line in text.split(['\n', '\r', '\0']).map(str::trim).filter(|line| !line.is_empty()) {
        let (tag, list) = line.split_once(':').unwrap_or((line, ""));
        let url = || attribute(list, "URI").map(|uri| resolve(base, uri));
        let mut named = None;
        match tag {
            "#EXT-X-STREAM-INF" => (is_variant, has_variants) = (true, true),
            "#EXTINF" => has_duration = true,
            "#EXT-X-ENDLIST" => has_end = true,
            "#EXT-X-BYTERANGE" => {
                next_byte = range.insert(byte_range(list, next_byte)?).end;
                continue;
            }
            // This tag suggests a starting point to a player, and FFmpeg might start there.
            "#EXT-X-START" => continue,
            "#EXT-X-MEDIA" => named = url().map(Part::Playlist),
            "#EXT-X-KEY" => named = url().map(Part::Key),
            "#EXT-X-MAP" => {
                names.has_fragments = true;
                let range =
                    attribute(list, "BYTERANGE").map(|text| byte_range(text, 0)).transpose()?;
                named = url().map(|url| Part::Segment(url, range));
            }
            _ if line.starts_with('#') => {}
            _ => {
                let part = match (is_variant, has_duration) {
                    (true, _) => Part::Playlist(resolve(base, line)),
                    (false, true) => Part::Segment(resolve(base, line), range.take()),
                    (false, false) => return Err(Fault::content("a segment has no #EXTINF tag")),
                };
                (is_variant, has_duration) = (false, false);
                rewritten += &format!("{}\n", names.add(part));
                continue;
            }
        }
        rewritten += &match named {
            Some(part) => {
                let kept =
                    attributes(list).filter(|(name, _)| !["URI", "BYTERANGE"].contains(name));
                let kept: String = kept.map(|(name, value)| format!("{name}={value},")).collect();
                format!("{tag}:{kept}URI=\"{}\"\n", names.add(part))
            }
            None => format!("{line}\n"),
        };
    }
    if !has_variants && !has_end {
        // FFmpeg would start near the end of a live playlist, and each new demuxer would see
        // different frames.
        return Err(Fault::content(
            "the playlist has no #EXT-X-ENDLIST, so it is live or cut short",
        ));
    }
    Ok(rewritten)
}

/// The names and values in `NAME=value,NAME="value, with a comma"`. Values keep their quotes.
fn attributes(list: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut is_quoted = false;
    let is_separator = move |letter| {
        is_quoted ^= letter == '"';
        letter == ',' && !is_quoted
    };
    list.split(is_separator).filter_map(|pair| pair.trim().split_once('='))
}

fn attribute<'a>(list: &'a str, name: &str) -> Option<&'a str> {
    attributes(list).find(|&(key, _)| key == name).map(|(_, value)| value.trim_matches('"'))
}

/// Parses `length[@start]`.
fn byte_range(text: &str, default_start: u64) -> Result<Range<u64>, Fault> {
    let parse = || {
        let (len, start) = match text.split_once('@') {
            Some((len, start)) => (len, start.parse().ok()?),
            None => (text, default_start),
        };
        Some(start..start.checked_add(len.parse().ok().filter(|&len| len > 0)?)?)
    };
    parse().ok_or_else(|| Fault::content("the playlist has a malformed byte range"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_and_ranges_become_names() {
        let text = "#EXTM3U\r\n#EXT-X-KEY:METHOD=AES-128,URI=\"/k,1\",IV=0x1\n\
                    #EXT-X-MAP:URI=\"../i.mp4\",BYTERANGE=\"5@1\"\n\
                    #EXTINF:1,\n#EXT-X-BYTERANGE:4@6\na b.m4s?t=1\n\
                    #EXTINF:1,\n#EXT-X-BYTERANGE:3\n//other/c\n#EXT-X-ENDLIST";
        let mut names = Names::default();
        assert_eq!(
            rewrite(text, "https://host/x/y/list?secret", &mut names).unwrap(),
            "#EXTM3U\n#EXT-X-KEY:METHOD=AES-128,IV=0x1,URI=\"0.\"\n#EXT-X-MAP:URI=\"1.mp4\"\n\
             #EXTINF:1,\n2.m4s\n#EXTINF:1,\n3.\n#EXT-X-ENDLIST\n"
        );
        let parts = [
            Part::Key("https://host/k,1".into()),
            Part::Segment("https://host/x/i.mp4".into(), Some(1..6)),
            Part::Segment("https://host/x/y/a%20b.m4s?t=1".into(), Some(6..10)),
            Part::Segment("https://other/c".into(), Some(10..13)),
        ];
        assert_eq!(names.parts, parts);
    }
}
