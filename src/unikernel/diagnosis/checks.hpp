// The parts of a diagnosis. Each prints what it finds, and adds it to the report.
#pragma once
#include "unikernel/diagnosis/report.hpp"
#include "unikernel/storage/disks.hpp"

namespace ternmq::unikernel::diagnosis {

void check_cpu(Report& report);
void check_memory(Report& report);
void check_pci(const Hardware& hardware, Report& report);
void check_entropy(std::string_view sources, Report& report);
// It leaves a sleeping thread on every other CPU.
void check_clock(Report& report);
void check_cards(const Hardware& hardware, Report& report);
void check_cryptography(bool has_entropy, Report& report);

// A disk's largest extent outside any partition.
struct SpareRoom {
  Disk* disk;
  storage::Span span;
};

// It writes nothing.
std::vector<SpareRoom> check_disks(const Hardware& hardware, Disks& disks, Report& report);
// Restores what it overwrites.
void time_writes(std::span<const SpareRoom> rooms);

}  // namespace ternmq::unikernel::diagnosis
