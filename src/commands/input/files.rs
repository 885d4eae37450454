//! Opens the manifest files and directories given on the command line, and reads them as text.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use walkdir::{DirEntry, WalkDir};

use super::limits::Room;

pub const STANDARD_INPUT: &str = "<stdin>";

/// An input file's name for use in messages, and a reader of its contents.
type Opened = (String, io::Result<Box<dyn Read>>);

/// Returns the files for a path, a directory or `-` (standard input). Each is opened when the iterator reaches it.
pub fn open(input: &Path) -> Box<dyn Iterator<Item = Opened> + '_> {
    if input == "-" {
        let stdin: Box<dyn Read> = Box::new(io::stdin());
        return Box::new(std::iter::once((STANDARD_INPUT.to_owned(), Ok(stdin))));
    }
    if !input.is_dir() {
        return Box::new(std::iter::once(open_file(input)));
    }
    let walk = WalkDir::new(input)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter();
    let visible = walk.filter_entry(|entry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    });
    Box::new(visible.filter_map(move |entry| match entry {
        Ok(entry) => is_manifest(&entry).then(|| open_file(entry.path())),
        Err(error) => Some((
            error.path().unwrap_or(input).display().to_string(),
            Err(error.into()),
        )),
    }))
}

fn open_file(path: &Path) -> Opened {
    (
        path.display().to_string(),
        File::open(path).map(|file| Box::new(file) as Box<dyn Read>),
    )
}

fn is_manifest(entry: &DirEntry) -> bool {
    let ending = entry.path().extension().unwrap_or_default();
    entry.file_type().is_file()
        && ["yaml", "yml", "json"]
            .iter()
            .any(|known| ending.eq_ignore_ascii_case(known))
}

pub fn read(reader: impl Read, room: &mut Room) -> io::Result<String> {
    let mut bytes = Vec::new();
    reader
        .take(room.bytes_left() as u64 + 1)
        .read_to_end(&mut bytes)?;
    room.take(bytes.len(), 0).map_err(io::Error::other)?;
    let text = crate::text::decode(&bytes).map_err(io::Error::other)?;
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}
