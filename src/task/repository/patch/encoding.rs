//! How a git patch spells names and binary contents.

use std::io::{self, Read, Write};

use flate2::Compression;
use flate2::read::ZlibDecoder;
use flate2::write::ZlibEncoder;

const DIGITS: &[u8; 85] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
/// The letter that starts a line of base 85 gives its number of bytes, from 1.
const LENGTHS: &[u8; 52] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

/// Returns `name` as one word, in C's quotes if it needs them.
pub fn quote(name: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_graphic() && byte != b'"' && byte != b'\\';
    if name.bytes().all(is_plain) {
        return name.to_owned();
    }
    let spell = |byte| if is_plain(byte) || byte == b' ' { char::from(byte).into() } else { format!("\\{byte:03o}") };
    format!("\"{}\"", name.bytes().map(spell).collect::<String>())
}

/// Reads a name that may be quoted, and that is all of `word`.
pub fn unquote(word: &[u8]) -> Option<String> {
    let Some(quoted) = word.strip_prefix(b"\"") else { return String::from_utf8(word.to_vec()).ok() };
    let (mut name, mut bytes) = (Vec::new(), quoted.strip_suffix(b"\"")?.iter().copied());
    while let Some(byte) = bytes.next() {
        name.push(match if byte == b'\\' { Some(bytes.next()?) } else { None } {
            None => byte,
            Some(first @ b'0'..=b'3') => {
                u8::from_str_radix(str::from_utf8(&[first, bytes.next()?, bytes.next()?]).ok()?, 8).ok()?
            }
            // These letters stand for the characters from 7 on.
            Some(letter) => b"abtnvfr".iter().position(|known| *known == letter).map_or(letter, |at| at as u8 + 7),
        });
    }
    String::from_utf8(name).ok()
}

/// Appends a binary hunk, whose `kind` is `literal` or `delta`.
pub fn write_packed(out: &mut Vec<u8>, kind: &str, bytes: &[u8]) -> io::Result<()> {
    let mut packer = ZlibEncoder::new(Vec::new(), Compression::fast());
    packer.write_all(bytes)?;
    writeln!(out, "{kind} {}", bytes.len())?;
    for line in packer.finish()?.chunks(LENGTHS.len()) {
        out.push(LENGTHS[line.len() - 1]);
        for group in line.chunks(4) {
            let number = u32::from_be_bytes(std::array::from_fn(|at| group.get(at).copied().unwrap_or(0)));
            out.extend((0..5).rev().map(|place| DIGITS[(number / 85_u32.pow(place) % 85) as usize]));
        }
        out.push(b'\n');
    }
    writeln!(out)
}

/// Reads the lines of a binary hunk, which must give `size` bytes.
pub fn read_packed<'a>(lines: impl Iterator<Item = &'a [u8]>, size: u64) -> Option<Vec<u8>> {
    let mut packed = Vec::new();
    for line in lines {
        let (length, digits) = line.split_first()?;
        let end = packed.len() + memchr::memchr(*length, LENGTHS)? + 1;
        for group in digits.chunks(5) {
            let add =
                |number: u32, digit: &u8| number.checked_mul(85)?.checked_add(memchr::memchr(*digit, DIGITS)? as u32);
            packed.extend(group.iter().try_fold(0, add)?.to_be_bytes());
        }
        packed.truncate(end);
    }
    let mut bytes = Vec::new();
    ZlibDecoder::new(&packed[..]).take(size + 1).read_to_end(&mut bytes).ok()?;
    (bytes.len() as u64 == size).then_some(bytes)
}

/// Applies git's delta, a list of copies from `old` and of new bytes. The result may have at most `limit` bytes.
pub fn apply_delta(old: &[u8], delta: &[u8], limit: u64) -> Option<Vec<u8>> {
    let mut rest = delta;
    // It starts with the old size and the new, in seven bits for each byte.
    for _ in 0..2 {
        rest = &rest[rest.iter().position(|byte| byte & 0x80 == 0)? + 1..];
    }
    let mut new = Vec::new();
    while let Some(&operation) = rest.split_off_first() {
        if operation & 0x80 == 0 {
            new.extend_from_slice(rest.split_off(..usize::from(operation))?);
        } else {
            // Each of the low bits says whether a byte of the offset, or of the length, follows.
            let mut fields = [0; 8];
            for (_, field) in fields.iter_mut().enumerate().take(7).filter(|(bit, _)| operation >> bit & 1 == 1) {
                *field = *rest.split_off_first()?;
            }
            let fields = u64::from_le_bytes(fields);
            let length = if fields >> 32 == 0 { 1 << 16 } else { fields >> 32 };
            new.extend_from_slice(old.get(fields as u32 as usize..)?.get(..length as usize)?);
        }
        if new.len() as u64 > limit {
            return None;
        }
    }
    Some(new)
}

/// Returns a delta that keeps the common start and end of two files, and replaces what lies between.
pub fn write_delta(old: &[u8], new: &[u8]) -> Vec<u8> {
    let start = old.iter().zip(new).take_while(|(one, other)| one == other).count();
    let end = old[start..].iter().rev().zip(new[start..].iter().rev()).take_while(|(one, other)| one == other).count();
    let mut delta = Vec::new();
    for mut size in [old.len(), new.len()] {
        while size >= 0x80 {
            delta.push(size as u8 | 0x80);
            size >>= 7;
        }
        delta.push(size as u8);
    }
    let copy = |delta: &mut Vec<u8>, from: usize, to: usize| {
        const LONGEST: usize = 0xff_ffff;
        for offset in (from..to).step_by(LONGEST) {
            let fields = offset as u64 | (LONGEST.min(to - offset) as u64) << 32;
            delta.push(0xff);
            delta.extend(&fields.to_le_bytes()[..7]);
        }
    };
    copy(&mut delta, 0, start);
    for chunk in new[start..new.len() - end].chunks(0x7f) {
        delta.push(chunk.len() as u8);
        delta.extend(chunk);
    }
    copy(&mut delta, old.len() - end, old.len());
    delta
}
