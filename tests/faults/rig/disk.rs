//! A small ext4 file system on a loop device, as the folder of a home's nodes.

use std::fs::{self, File};
use std::io::{self, Read};

use rustix::fs::{FallocateFlags, fallocate, fstatvfs};

use super::{Undo, sh};
use crate::support::Home;

/// Nothing reaches the image for minutes unless it is synced.
const MOUNT: &str = "mount -o loop,commit=600 disk nodes";
const HOG: &str = "nodes/hog";

pub struct Disk {
    _mount: Undo,
    home: Home,
}

impl Disk {
    pub fn new(home: &Home, megabytes: u32) -> Self {
        let format = "mkfs.ext4 -q -b 4096 -m 0 -E lazy_itable_init=0,lazy_journal_init=0";
        let path = home.path().display();
        sh(&format!("cd '{path}'; truncate -s {megabytes}M disk; {format} disk; mkdir nodes; {MOUNT}"));
        Self { _mount: Undo(format!("umount --lazy '{path}/nodes'")), home: home.clone() }
    }

    /// Takes every free block, as another program might.
    pub fn fill(&self) {
        let mut hog = File::options().create(true).append(true).open(self.home.path().join(HOG)).unwrap();
        let (space, length) = (fstatvfs(&hog).unwrap(), hog.metadata().unwrap().len());
        // Only a shortcut: what it leaves is written below.
        fallocate(&hog, FallocateFlags::empty(), length, space.f_bavail * space.f_frsize).ok();
        // A sync gives back what the file system had set aside for delayed writes.
        for _ in 0..3 {
            let error = io::copy(&mut io::repeat(1).take(u64::MAX), &mut hog).unwrap_err();
            assert_eq!(error.kind(), io::ErrorKind::StorageFull);
            hog.sync_all().unwrap();
        }
    }

    pub fn free(&self) {
        fs::remove_file(self.home.path().join(HOG)).unwrap();
        // Or a power cut would bring it back.
        File::open(self.home.path().join("nodes")).unwrap().sync_all().unwrap();
    }

    /// Its node must be dead. A copy of the image has what the device was given, and nothing that was only in the page
    /// cache.
    pub fn lose_power(&self) {
        let path = self.home.path().display();
        sh(&format!("cd '{path}'; cp --sparse=always disk copy; mv copy disk; umount --lazy nodes; {MOUNT}"));
    }
}
