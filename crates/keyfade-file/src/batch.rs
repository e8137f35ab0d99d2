//! Decrypting many files into a folder, and forgetting them all in one update.
//!
//! Every file is opened before the first puncture, since each puncture slows all later decryption in
//! its interval.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, Metadata};
use std::path::{Path, PathBuf};

use data_encoding::HEXLOWER;
use keyfade_puncture::pfse::MessageId;
use keyfade_vault::files;

use crate::decrypt::forget_decrypted;
use crate::encrypted::{Encrypted, PayloadHash, compare_payload};
use crate::error::{Error, ErrorKind};
use crate::keys::{Afterwards, Keys, Unlocked};
use crate::output::Output;
use crate::selection::{Record, Selection};

/// Leaves room for a suffix in a name of 255 bytes.
const MAX_NAME_LEN: usize = 230;

/// What became of one file of a batch.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Received {
    /// Where its plaintext is, if it was written. It may be there beside an error.
    pub output: Option<PathBuf>,
    /// Why it was not simply read. The kinds are those of [`Keys::decrypt`].
    pub error: Option<Error>,
    /// The input as it was opened.
    input: Option<(PathBuf, Metadata)>,
}

impl Received {
    /// Deletes the encrypted file if it was read, now or before. If its name has since been given to
    /// another file, or it has changed, it stays.
    pub fn remove_input(&self) -> Result<(), Error> {
        let is_read = self.error.as_ref().is_none_or(Error::is_duplicate);
        let Some((path, opened)) = self.input.as_ref().filter(|_| is_read) else { return Ok(()) };
        let mark = |status: &Metadata| (status.len(), status.modified().ok());
        let is_unchanged =
            |now: Metadata| files::is_same(&now, opened) && mark(&now) == mark(opened);
        if opened.is_file()
            && path != Path::new(files::STDIN)
            && path.metadata().is_ok_and(is_unchanged)
        {
            fs::remove_file(path).map_err(keyfade_vault::Error::io("remove", path))?;
        }
        Ok(())
    }
}

/// A stanza that one of the keys, named by its place, is to forget.
type Puncture = (usize, MessageId);

struct Batch<'a> {
    keys: &'a Keys,
    directory: &'a Path,
    afterwards: Afterwards,
    /// The payloads whose plaintexts are written, under each stanza.
    written: HashMap<Puncture, Vec<PayloadHash>>,
    /// The stanzas of files that could not be written. Forgetting another file with one of these would
    /// lose that one unread.
    held_back: HashSet<Puncture>,
}

impl Keys {
    /// Decrypts each file into `directory`, which is made if need be, and then forgets those that
    /// `afterwards` says. One bad file stops no other. `progress` is called after each.
    ///
    /// An output has its input's name without `.age`, or if that is taken by other contents, that
    /// name with a suffix. Nothing is replaced, and nothing is forgotten until its output is durable.
    /// An interrupted call can be repeated. The keys that forget stay locked throughout.
    ///
    /// # Errors
    ///
    /// Only if the directory or a key cannot be used, and then before any file is read.
    pub fn decrypt_into(
        mut self,
        inputs: &[impl AsRef<Path>],
        directory: impl AsRef<Path>,
        afterwards: Afterwards,
        mut progress: impl FnMut(),
    ) -> Result<Vec<Received>, Error> {
        let directory = directory.as_ref();
        self.prepare(directory, afterwards)?;
        let (written, held_back) = Default::default();
        let mut batch = Batch { keys: &self, directory, afterwards, written, held_back };
        let mut results = Vec::new();
        for input in inputs {
            let (path, mut punctures, mut input) = (input.as_ref(), Vec::new(), None);
            let received = files::open(path).map_err(Error::from).and_then(|file| {
                input = file.metadata().ok().map(|status| (path.to_owned(), status));
                batch.receive(path, file, &mut punctures)
            });
            let (output, error) = received.unwrap_or_else(|error| {
                batch
                    .held_back
                    .extend(punctures.iter().filter(|_| error.kind() == ErrorKind::Local));
                (None, Some(error))
            });
            let received = Received { output, error, input };
            results.push((received, punctures));
            progress();
        }

        let Batch { mut written, held_back, .. } = batch;
        written.retain(|puncture, _| !held_back.contains(puncture));
        let synced = files::sync(directory).map_err(|error| {
            Error::from(error).within("the file is not forgotten, and its output may not be safe")
        });
        let failures = Vec::from_iter(self.ours.iter_mut().enumerate().map(|(index, key)| {
            let own = written.iter().filter(|((owner, _), _)| *owner == index);
            let records = own.flat_map(|(&(_, id), payloads)| {
                payloads.iter().map(move |&payload| Record::File(id, Some(payload)))
            });
            let selection = Selection::new(&key.state, records);
            synced.clone().and_then(|()| forget_decrypted(key, &selection)).err()
        }));
        let failure_of = |puncture: &Puncture| match held_back.contains(puncture) {
            true => Some(Error::local(
                "it is not forgotten, since it shares a header with one that failed",
            )),
            false => failures[puncture.0].clone(),
        };
        let conclude = |(mut received, punctures): (Received, Vec<Puncture>)| {
            let is_duplicate = received.error.as_ref().is_some_and(Error::is_duplicate);
            if received.output.is_some() || (is_duplicate && !punctures.is_empty()) {
                let failure = synced.clone().err().or(punctures.iter().find_map(failure_of));
                received.error = failure.or(received.error);
            }
            received
        };
        Ok(results.into_iter().map(conclude).collect())
    }

    fn prepare(&mut self, directory: &Path, afterwards: Afterwards) -> Result<(), Error> {
        if !directory.is_dir() {
            files::create_private_dir(directory)?;
        }
        // The directory's own name must be durable too, even if an interrupted call made it.
        let canonical = files::resolved(directory);
        canonical
            .ancestors()
            .skip(1)
            .filter(|it| files::check_writable(it).is_ok())
            .try_for_each(files::sync)?;
        self.refuse_inside(&Output::private_in(&canonical)?)?;
        self.warn_of_unusable();
        for key in self.ours.iter_mut().filter(|key| afterwards.applies_to(key)) {
            key.check_writable().map_err(|error| error.within("cannot forget the files"))?;
            key.relock()?;
        }
        Ok(())
    }
}

impl Batch<'_> {
    /// Returns the output and any remark on it. It fills `punctures` as soon as the header has opened.
    fn receive(
        &mut self,
        input: &Path,
        file: File,
        punctures: &mut Vec<Puncture>,
    ) -> Result<(Option<PathBuf>, Option<Error>), Error> {
        let (keys, file) = (self.keys, Encrypted::new(file)?);
        let Unlocked { file_key, opened } = match keys.unlock(&file) {
            Ok(unlocked) => unlocked,
            Err(error) => return Err(keys.explain(error, file)),
        };
        keys.will_forget(&opened, self.afterwards)?;
        for (index, stanzas) in opened.iter().enumerate() {
            if self.afterwards.applies_to(&keys.ours[index]) {
                punctures.extend(stanzas.iter().map(|stanza| (index, stanza.id)));
            }
        }
        let others = file.other_readers(punctures.iter().map(|it| keys.ours[it.0].recipient()));
        let mut output = Output::private_in(self.directory)?;
        let (_, payload) = file.decrypt_and_hash(&file_key, &mut output)?;

        let earlier = punctures.iter().filter_map(|puncture| self.written.get(puncture));
        let earlier = Vec::from_iter(earlier.flatten().copied());
        let repeat = Error::new(ErrorKind::Forgotten, "it was read before");
        let error = (!earlier.is_empty()).then(|| compare_payload(repeat, payload, &earlier));
        // Of two payloads under one header either may be the true one, so both are written.
        let output = match earlier.contains(&payload) {
            true => None,
            false => Some(output.finish_as_new(&output_paths(self.directory, input, &payload))?),
        };
        for &puncture in &*punctures {
            let payloads = self.written.entry(puncture).or_default();
            payloads.extend((!payloads.contains(&payload)).then_some(payload));
        }
        if let Some(others) = others.filter(|_| !punctures.is_empty() && error.is_none()) {
            tracing::warn!("{input:?} is forgotten here, but {others}");
        }
        Ok((output, error))
    }
}

/// The names to try, which are the same each time, so that a repeated batch finds its own outputs.
/// Whoever sent the file may have chosen its name, so none is hidden or can pass for an option.
fn output_paths(directory: &Path, input: &Path, payload: &PayloadHash) -> Vec<PathBuf> {
    let is_age = input.extension().is_some_and(|it| it.eq_ignore_ascii_case("age"));
    let name = if is_age { input.file_stem() } else { input.file_name() }.unwrap_or_default();
    let mut name = name.to_string_lossy().replace(char::is_control, "_");
    if name.is_empty() || name.starts_with(['.', '-']) {
        name.insert(0, '_');
    }
    name.truncate(name.floor_char_boundary(MAX_NAME_LEN));
    let (stem, extension) = name.split_at(name.rfind('.').unwrap_or(name.len()));
    let suffixed = format!("{stem}-{}{extension}", HEXLOWER.encode(&payload[..8]));
    [&name, &suffixed].map(|name| directory.join(name)).into()
}
