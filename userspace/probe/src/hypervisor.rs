//! What the machine below the kernel says about spinlocks.

#[derive(Clone, Copy, Debug)]
pub struct Hypervisor {
    /// A waiting virtual CPU can halt, and be woken by the holder.
    pub can_unhalt: bool,
    pub dedicates_cpus: bool,
}

#[cfg(target_arch = "x86_64")]
pub fn hypervisor() -> Option<Hypervisor> {
    use std::arch::x86_64::__cpuid;

    const PRESENT: u32 = 1 << 31;
    const KVM_UNHALT: u32 = 1 << 7;
    const KVM_REALTIME: u32 = 1;
    (__cpuid(1).ecx & PRESENT != 0).then(|| {
        let vendor = __cpuid(0x4000_0000);
        match [vendor.ebx, vendor.ecx, vendor.edx].map(u32::to_le_bytes).as_flattened() {
            b"KVMKVMKVM\0\0\0" => {
                let kvm = __cpuid(0x4000_0001);
                Hypervisor {
                    can_unhalt: kvm.eax & KVM_UNHALT != 0,
                    dedicates_cpus: kvm.edx & KVM_REALTIME != 0,
                }
            }
            name => {
                let can_unhalt = matches!(name, b"XenVMMXenVMM" | b"Microsoft Hv");
                Hypervisor { can_unhalt, dedicates_cpus: false }
            }
        }
    })
}

/// An arm64 guest spins as the bare machine does.
#[cfg(not(target_arch = "x86_64"))]
pub fn hypervisor() -> Option<Hypervisor> {
    None
}
