package bpf

// The types that the kernel and user space share. The C headers document their fields.
type (
	// Key tells flows apart.
	Key = meterFlowKey
	// Tally is what was counted under a key.
	Tally = meterTally
	// Owner is the process that made a socket. Its Cgroup is 0 if there is none.
	Owner = meterOwner
	// Shape is the type of the values of Key.Shape.
	Shape = meterShape
)

// The values of Key.Shape.
const (
	ShapePlain         = meterShapeSHAPE_PLAIN
	ShapeMalformed     = meterShapeSHAPE_MALFORMED
	ShapeStrayFragment = meterShapeSHAPE_STRAY_FRAGMENT
	ShapeLinkControl   = meterShapeSHAPE_LINK_CONTROL
	ShapeTCPEmpty      = meterShapeSHAPE_TCP_EMPTY
	ShapeTCPOpen       = meterShapeSHAPE_TCP_OPEN
	ShapeTCPReset      = meterShapeSHAPE_TCP_RESET
	ShapeWireGuard     = meterShapeSHAPE_WIREGUARD
	ShapeOpenVPN       = meterShapeSHAPE_OPENVPN
	ShapeUnread        = meterShapeSHAPE_UNREAD
	ShapeErrorAboutUDP = meterShapeSHAPE_ERROR_ABOUT_UDP
	ShapeErrorAboutTCP = meterShapeSHAPE_ERROR_ABOUT_TCP
)

// A Record is news of one key. Every frame is counted in exactly one Record
// that is not an Announcement, or else in [Meter.Lost].
type Record struct {
	Key   Key
	Tally Tally
	// An Announcement describes a key's first frame since the last drain. A
	// later Record counts that frame.
	Announcement bool
	// Undecoded means that only the key's link, mark and socket are set, and the
	// rest must be read from the sample.
	Undecoded bool
	Sample    Sample
}

// A Sample is the start of a frame. Data is empty if there is no sample.
type Sample struct {
	Data []byte
	// Length is that of the whole frame, counted from the start of Data.
	Length int
	// Ethernet tells whether Data starts with an Ethernet header or at the network layer.
	Ethernet bool
}
