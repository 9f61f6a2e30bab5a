//go:build unix

package sandbox

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/testkit"
)

func realPrograms(t *testing.T) Programs {
	t.Helper()
	programs, err := UserHome().Locate(t.Context(), os.Stderr)
	if err != nil {
		t.Fatal(err)
	}
	return programs
}

func TestWorkloadsSettle(t *testing.T) {
	for _, controllers := range []bool{true, false} {
		t.Run(fmt.Sprint("controllers=", controllers), func(t *testing.T) {
			programs := realPrograms(t)
			if !controllers {
				programs.ControllerManager = ""
			} else if programs.ControllerManager == "" {
				t.Skip("needs kube-controller-manager")
			}
			s, err := Start(t.Context(), Options{Programs: programs})
			if err != nil {
				t.Fatal(err)
			}
			client, err := s.systemClient()
			if err != nil {
				t.Fatal(err)
			}
			checkWorkloads(t, client)
			checkJobs(t, client)
			checkClaim(t, client)
			checkPodDeletion(t, client)

			if err := s.Stop(); err != nil {
				t.Fatal(err)
			}
			if err := isGone(s.processes.watchdog.Process.Pid, s.Dir); err != nil {
				t.Error(err)
			}
		})
	}
}

func workload(tag string, restart corev1.RestartPolicy) (metav1.ObjectMeta, *metav1.LabelSelector, corev1.PodTemplateSpec) {
	labels := map[string]string{"app": tag}
	return metav1.ObjectMeta{Name: tag}, &metav1.LabelSelector{MatchLabels: labels}, corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: labels},
		Spec:       corev1.PodSpec{RestartPolicy: restart, Containers: []corev1.Container{{Name: "main", Image: "example.invalid/app:" + tag}}},
	}
}

func checkWorkloads(t *testing.T, client kubernetes.Interface) {
	ctx, apps, create, get := t.Context(), client.AppsV1(), metav1.CreateOptions{}, metav1.GetOptions{}
	deployments, sets, daemons := apps.Deployments("default"), apps.StatefulSets("default"), apps.DaemonSets("default")
	// The ready one comes last, so that the others have had their chance by the time that it is.
	tags := []string{NeverReadyTag, AlwaysFailsTag, "good"}
	for _, tag := range tags {
		name, selector, pod := workload(tag, corev1.RestartPolicyAlways)
		_, err1 := deployments.Create(ctx, &appsv1.Deployment{ObjectMeta: name, Spec: appsv1.DeploymentSpec{Selector: selector, Template: pod}}, create)
		_, err2 := sets.Create(ctx, &appsv1.StatefulSet{ObjectMeta: name, Spec: appsv1.StatefulSetSpec{Selector: selector, Template: pod}}, create)
		_, err3 := daemons.Create(ctx, &appsv1.DaemonSet{ObjectMeta: name, Spec: appsv1.DaemonSetSpec{Selector: selector, Template: pod}}, create)
		if err := errors.Join(err1, err2, err3); err != nil {
			t.Fatal(err)
		}
	}
	testkit.Eventually(t, func() error {
		var got string
		for _, tag := range tags {
			d, err1 := deployments.Get(ctx, tag, get)
			s, err2 := sets.Get(ctx, tag, get)
			ds, err3 := daemons.Get(ctx, tag, get)
			if err := errors.Join(err1, err2, err3); err != nil {
				return err
			}
			got += fmt.Sprintf("%d/%d %d/%d %d/%d; ", d.Status.AvailableReplicas, d.Status.Replicas,
				s.Status.AvailableReplicas, s.Status.Replicas, ds.Status.NumberAvailable, ds.Status.CurrentNumberScheduled)
		}
		if want := "0/1 0/1 0/1; 0/1 0/1 0/1; 1/1 1/1 1/1; "; got != want {
			return fmt.Errorf("available: %s want %s", got, want)
		}
		return nil
	})
}

func checkJobs(t *testing.T, client kubernetes.Interface) {
	jobs := client.BatchV1().Jobs("default")
	for tag, want := range map[string]batchv1.JobConditionType{"good": batchv1.JobComplete, AlwaysFailsTag: batchv1.JobFailed} {
		name, _, pod := workload(tag, corev1.RestartPolicyNever)
		job := &batchv1.Job{ObjectMeta: name, Spec: batchv1.JobSpec{Template: pod, BackoffLimit: new(int32)}}
		if _, err := jobs.Create(t.Context(), job, metav1.CreateOptions{}); err != nil {
			t.Fatal(err)
		}
		testkit.Eventually(t, func() error {
			job, err := jobs.Get(t.Context(), tag, metav1.GetOptions{})
			if err != nil {
				return err
			}
			if all := job.Status.Conditions; len(all) == 0 || all[len(all)-1].Type != want {
				return fmt.Errorf("job %s is not %s: %+v", tag, want, job.Status)
			}
			return nil
		})
	}
}

func checkClaim(t *testing.T, client kubernetes.Interface) {
	claims := client.CoreV1().PersistentVolumeClaims("default")
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		StorageClassName: new("fast"),
		Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}}
	if _, err := claims.Create(t.Context(), claim, metav1.CreateOptions{}); err != nil {
		t.Fatal(err)
	}
	testkit.Eventually(t, func() error {
		claim, err := claims.Get(t.Context(), "data", metav1.GetOptions{})
		if err == nil && claim.Status.Phase != corev1.ClaimBound {
			return fmt.Errorf("the claim is %s", claim.Status.Phase)
		}
		return err
	})
}

// A pod on a node stays until that node's kubelet confirms its end.
func checkPodDeletion(t *testing.T, client kubernetes.Interface) {
	pods := client.CoreV1().Pods("default")
	name, _, template := workload("placed", corev1.RestartPolicyAlways)
	template.Spec.NodeName = "sandbox"
	if _, err := pods.Create(t.Context(), &corev1.Pod{ObjectMeta: name, Spec: template.Spec}, metav1.CreateOptions{}); err != nil {
		t.Fatal(err)
	}
	if err := pods.Delete(t.Context(), name.Name, metav1.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}
	testkit.Eventually(t, func() error {
		if _, err := pods.Get(t.Context(), name.Name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return errors.Join(errors.New("the pod is still there"), err)
		}
		return nil
	})
}

func isGone(processGroup int, dir string) error {
	if err := syscall.Kill(-processGroup, 0); !errors.Is(err, syscall.ESRCH) {
		return fmt.Errorf("process group %d lives on", processGroup)
	}
	return isRemoved(dir)
}

func isRemoved(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("%s is still there", dir)
	}
	return nil
}

func TestNothingOutlivesAKilledOwner(t *testing.T) {
	const role = "SANDBOX_TEST_OWNER"
	programs := realPrograms(t)
	if os.Getenv(role) != "" {
		s, err := newSandbox(t.Context())
		if err == nil {
			err = s.startEtcd(t.Context(), Options{Programs: programs})
		}
		if err == nil {
			// As kube-controller-manager does with its folder of plugins.
			err = s.run("rebuilder", "/bin/sh", 0, "-c", `while :; do [ -d "$0" ] || mkdir -p "$0"; done`, s.path("plugins"))
		}
		if err != nil {
			t.Fatal(err)
		}
		fmt.Printf("%s %q\n", strings.TrimPrefix(s.EtcdEndpoint, "https://"), s.Dir)
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	owner := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	owner.Env = append(os.Environ(), role+"=1")
	_, stdinErr := owner.StdinPipe()
	stdout, stdoutErr := owner.StdoutPipe()
	if err := errors.Join(stdinErr, stdoutErr, owner.Start()); err != nil {
		t.Fatal(err)
	}
	var address, dir string
	if _, err := fmt.Fscanf(bufio.NewReader(stdout), "%s %q\n", &address, &dir); err != nil {
		t.Fatalf("the owner did not start etcd: %v", err)
	}
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if err := owner.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	_ = owner.Wait()

	_, _ = io.Copy(io.Discard, conn) // ends when etcd does
	testkit.Eventually(t, func() error { return isRemoved(dir) })
}

func TestAProgramThatExitsIsQuoted(t *testing.T) {
	_, err := Start(t.Context(), Options{Programs: realPrograms(t), APIServerFlags: []string{"--no-such-flag"}})
	if err == nil || !strings.Contains(err.Error(), "kube-apiserver ended") || !strings.Contains(err.Error(), "unknown flag: --no-such-flag") {
		t.Errorf("error = %v", err)
	}
}

func TestATakenPortIsToldFromOtherFailures(t *testing.T) {
	taken, err := net.Listen("tcp", loopback(0))
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	s, err := newSandbox(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer s.Stop() //nolint:errcheck // tested above
	err = s.run("etcd", realPrograms(t).Etcd, taken.Addr().(*net.TCPAddr).Port,
		"--listen-peer-urls=http://"+loopback(0), "--listen-client-urls=http://"+taken.Addr().String(), "--advertise-client-urls=http://"+taken.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	<-s.Done()
	if err := s.Err(); !errors.Is(err, errPortTaken) {
		t.Errorf("error = %v, want the one that Start retries", err)
	}
}
