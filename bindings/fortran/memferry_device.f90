!> Devices, and their limits and statistics.
module memferry_device
  use, intrinsic :: iso_c_binding
  use memferry_handle
  use memferry_status
  use memferry_transfer
  implicit none
  private
  public :: mfy_device_open, mfy_device_open_for_rank, mfy_device_get_info
  public :: mfy_device_get_stats, mfy_device_set_limits, mfy_device_get_limits, mfy_device_trim

  integer(c_int), parameter, public :: &
    mfy_backend_host = 1, mfy_backend_sim = 2, mfy_backend_opencl = 3, mfy_backend_cuda = 4, mfy_backend_hip = 5
  integer(c_int), parameter, public :: mfy_device_cpu = 1, mfy_device_integrated_gpu = 2, mfy_device_discrete_gpu = 3, &
                                       mfy_device_accelerator = 4, mfy_device_simulated = 5
  integer(c_int64_t), parameter, public :: mfy_unlimited = huge(0_c_int64_t)
  integer(c_int64_t), parameter :: c_unchanged = 0, c_unlimited = -1, c_zero = -2

  !> In bytes, but for the count of driver allocations.
  type, bind(c), public :: mfy_memory_stats
    integer(c_int64_t) :: live = 0, pending = 0, cached = 0, reserved = 0, peak_reserved = 0, driver_allocations = 0
  end type
  type, bind(c), public :: mfy_route_stats
    integer(c_int64_t) :: copies = 0, bytes = 0
  end type

  ! Each of these is the start of its namesake in C, which takes a struct of any size.
  type, bind(c) :: device_info
    integer(c_int64_t) :: struct_size
    character(kind=c_char) :: name(64), model(256), driver(256)
    integer(c_int) :: backend, kind
    integer(c_int64_t) :: memory_bytes, max_buffer_bytes, alignment
    integer(c_int64_t) :: import_alignment, import_size_multiple, max_import_bytes
    integer(c_int) :: import_support, numa_node
    logical(c_bool) :: offers_shared, direct_access, reserved(6)
  end type
  type, bind(c) :: stats
    integer(c_int64_t) :: struct_size = 0
    type(mfy_memory_stats) :: device, pinned
    integer(c_int64_t) :: staging_bytes = 0
    type(mfy_route_stats) :: routes(0:7)
  end type
  type, bind(c) :: limits
    integer(c_int64_t) :: struct_size, device_bytes, pinned_bytes, staging_bytes, cached_bytes
  end type

  interface
    integer(c_int) function c_device_open(name, device) bind(c, name="mfy_device_open")
      import
      character(kind=c_char), intent(in) :: name(*)
      type(c_ptr), intent(inout) :: device
    end function
    integer(c_int) function c_device_open_for_rank(name, node_rank, device) bind(c, name="mfy_device_open_for_rank")
      import
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int), value :: node_rank
      type(c_ptr), intent(inout) :: device
    end function
    integer(c_int) function c_device_get_info(device, info) bind(c, name="mfy_device_get_info")
      import
      type(c_ptr), value :: device
      type(device_info), intent(inout) :: info
    end function
    integer(c_int) function c_device_get_stats(device, now) bind(c, name="mfy_device_get_stats")
      import
      type(c_ptr), value :: device
      type(stats), intent(inout) :: now
    end function
    integer(c_int) function c_device_set_limits(device, caps) bind(c, name="mfy_device_set_limits")
      import
      type(c_ptr), value :: device
      type(limits), intent(in) :: caps
    end function
    integer(c_int) function c_device_get_limits(device, caps) bind(c, name="mfy_device_get_limits")
      import
      type(c_ptr), value :: device
      type(limits), intent(inout) :: caps
    end function
    integer(c_int) function c_device_trim(device) bind(c, name="mfy_device_trim")
      import
      type(c_ptr), value :: device
    end function
  end interface

contains

  !> Opens "host", "sim", "opencl:1", "cuda:0" and so on. With no name, the default device.
  subroutine mfy_device_open(device, name, stat, errmsg)
    type(mfy_device), intent(inout) :: device
    character(*), intent(in), optional :: name
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(c_ptr) :: made
    integer(c_int) :: status
    status = c_device_open(c_string(name), made)
    call hand_over(status, made, device, stat, errmsg)
  end subroutine

  !> The same, but where the name has no number, it deals the devices out to the ranks of a node in turn.
  subroutine mfy_device_open_for_rank(node_rank, device, name, stat, errmsg)
    integer(c_int), intent(in) :: node_rank
    type(mfy_device), intent(inout) :: device
    character(*), intent(in), optional :: name
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(c_ptr) :: made
    integer(c_int) :: status
    status = c_device_open_for_rank(c_string(name), node_rank, made)
    call hand_over(status, made, device, stat, errmsg)
  end subroutine

  !> Fills in those results that are present.
  subroutine mfy_device_get_info(device, name, model, driver, backend, kind, memory_bytes, max_buffer_bytes, &
                                 alignment, offers_shared, direct_access, stat, errmsg)
    type(mfy_device), intent(in) :: device
    character(*), intent(inout), optional :: name, model, driver
    integer(c_int), intent(inout), optional :: backend, kind
    integer(c_int64_t), intent(inout), optional :: memory_bytes, max_buffer_bytes, alignment
    logical, intent(inout), optional :: offers_shared, direct_access
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(device_info), target :: info
    type(c_ptr) :: texts(3)
    integer(c_int) :: status
    info%struct_size = c_sizeof(info)
    status = c_device_get_info(c_of(device), info)
    call report(status, stat, errmsg)
    if (status /= mfy_ok) return
    ! With c_loc of characters as an argument, gfortran 12 passes their length as that of the next string.
    texts(1) = c_loc(info%name)
    texts(2) = c_loc(info%model)
    texts(3) = c_loc(info%driver)
    if (present(name)) call from_c_string(texts(1), name)
    if (present(model)) call from_c_string(texts(2), model)
    if (present(driver)) call from_c_string(texts(3), driver)
    if (present(backend)) backend = info%backend
    if (present(kind)) kind = info%kind
    if (present(memory_bytes)) memory_bytes = info%memory_bytes
    if (present(max_buffer_bytes)) max_buffer_bytes = info%max_buffer_bytes
    if (present(alignment)) alignment = info%alignment
    if (present(offers_shared)) offers_shared = info%offers_shared
    if (present(direct_access)) direct_access = info%direct_access
  end subroutine

  !> Fills in those results that are present. `routes` is indexed by route, so declare it as (0:mfy_route_packed).
  subroutine mfy_device_get_stats(device, device_memory, pinned_memory, staging_bytes, routes, stat, errmsg)
    type(mfy_device), intent(in) :: device
    type(mfy_memory_stats), intent(out), optional :: device_memory, pinned_memory
    integer(c_int64_t), intent(out), optional :: staging_bytes
    type(mfy_route_stats), intent(out), optional :: routes(mfy_route_none:)
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(stats) :: now
    integer :: last
    now%struct_size = c_sizeof(now)
    call report(c_device_get_stats(c_of(device), now), stat, errmsg)
    if (present(device_memory)) device_memory = now%device
    if (present(pinned_memory)) pinned_memory = now%pinned
    if (present(staging_bytes)) staging_bytes = now%staging_bytes
    if (.not. present(routes)) return
    last = min(size(routes), size(now%routes)) - 1
    routes(:last) = now%routes(:last)
  end subroutine

  !> A limit that is absent stays as it is, and mfy_unlimited lifts one.
  subroutine mfy_device_set_limits(device, device_bytes, pinned_bytes, staging_bytes, cached_bytes, stat, errmsg)
    type(mfy_device), intent(in) :: device
    class(*), intent(in), optional :: device_bytes, pinned_bytes, staging_bytes, cached_bytes
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(limits) :: caps
    integer(c_int) :: status
    status = mfy_ok
    caps%struct_size = c_sizeof(caps)
    call translate(device_bytes, caps%device_bytes)
    call translate(pinned_bytes, caps%pinned_bytes)
    call translate(staging_bytes, caps%staging_bytes)
    call translate(cached_bytes, caps%cached_bytes)
    if (status == mfy_ok) status = c_device_set_limits(c_of(device), caps)
    call report(status, stat, errmsg)
  contains
    subroutine translate(given, limit)
      class(*), intent(in), optional :: given
      integer(c_int64_t), intent(out) :: limit
      limit = c_unchanged
      if (.not. present(given)) return
      limit = count_of(given)
      if (limit < 0) status = object(mfy_error_invalid_argument, "a limit is negative; mfy_unlimited lifts one")
      limit = merge(c_zero, merge(c_unlimited, limit, limit == mfy_unlimited), limit == 0)
    end subroutine
  end subroutine

  !> Fills in those results that are present.
  subroutine mfy_device_get_limits(device, device_bytes, pinned_bytes, staging_bytes, cached_bytes, stat, errmsg)
    type(mfy_device), intent(in) :: device
    integer(c_int64_t), intent(inout), optional :: device_bytes, pinned_bytes, staging_bytes, cached_bytes
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(limits) :: caps
    integer(c_int) :: status
    caps%struct_size = c_sizeof(caps)
    status = c_device_get_limits(c_of(device), caps)
    call report(status, stat, errmsg)
    if (status /= mfy_ok) return
    if (present(device_bytes)) device_bytes = bytes_in(caps%device_bytes)
    if (present(pinned_bytes)) pinned_bytes = bytes_in(caps%pinned_bytes)
    if (present(staging_bytes)) staging_bytes = bytes_in(caps%staging_bytes)
    if (present(cached_bytes)) cached_bytes = bytes_in(caps%cached_bytes)
  contains
    pure integer(c_int64_t) function bytes_in(limit)
      integer(c_int64_t), intent(in) :: limit
      bytes_in = merge(0_c_int64_t, merge(mfy_unlimited, limit, limit < 0), limit == c_zero)
    end function
  end subroutine

  !> Gives the driver back the memory that is cached.
  subroutine mfy_device_trim(device, stat, errmsg)
    type(mfy_device), intent(in) :: device
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call report(c_device_trim(c_of(device)), stat, errmsg)
  end subroutine
end module memferry_device
