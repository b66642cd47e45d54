//! Opens a file that must be this user's alone.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::path::Path;

/// Refuses what may be another file in disguise, and takes away everyone else's access.
pub fn open(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(options, 0o600);
    let file = options.open(path)?;
    #[cfg(unix)]
    claim(&file, path, folder)?;
    Ok(file)
}

#[cfg(unix)]
fn claim(file: &File, path: &Path, folder: &Path) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};
    let (opened, named) = (file.metadata()?, path.symlink_metadata()?);
    if opened.nlink() != 1 || (opened.dev(), opened.ino()) != (named.dev(), named.ino()) {
        return Err(io::Error::other("it has other links"));
    }
    // A new file shows who we are here, even where a mount maps owners. Its error would name the folder.
    let ours = tempfile::tempfile_in(folder).map_err(|error| error.kind())?;
    if opened.uid() != ours.metadata()?.uid() {
        return Err(io::Error::other("it has another owner"));
    }
    if opened.mode() & 0o077 == 0 { Ok(()) } else { file.set_permissions(fs::Permissions::from_mode(0o600)) }
}
